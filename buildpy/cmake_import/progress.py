"""Tells the user what an import is doing, as one may take minutes."""

import sys
import time


class Progress:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def say(self, step: str) -> None:
        sys.stderr.write(f"[{time.monotonic() - self._began:3.0f} s] {step}\n")  # in one piece, as threads share it
