"""The files that buildpy keeps in an output folder, and their formats."""
