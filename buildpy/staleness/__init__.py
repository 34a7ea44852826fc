"""Decides which steps are out of date. The watcher logs what each looks at, and the check compares with the disk."""
