"""The build graph: every action of a build, and the files that it reads and makes."""
