"""The planner: decides which targets and sources are built, for which archs, and why the rest are not."""
