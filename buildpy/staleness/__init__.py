"""Decides which steps are out of date. A watcher logs what each step reads; a check compares that with the disk."""
