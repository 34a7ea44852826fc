"""The machine that buildpy runs on: its GPUs, its memory, git, short commands and the user's own files."""
