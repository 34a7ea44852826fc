"""`buildpy affected` and `--since`: finds the targets that the changes since a git revision can reach."""
