"""Chooses the targets and tests that a command works on: by name, by label or by shard."""
