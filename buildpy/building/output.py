"""Passes ninja's output on, and reads from it which steps failed for want of memory."""

import os
import re
import select
import sys
import termios
from contextlib import suppress

_ESCAPES = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_ANNOUNCEMENT = re.compile(rb"ninja: Jobserver mode detected: [^\n]*\n")
_FAILED = re.compile(r"^FAILED: (?:\[code=(\d+)\] )?(.*?) ?\n.*\n((?:(?!FAILED: |ninja: |\r|\[\d+/\d+\] ).*\n)*)", re.M)
# In the words of the compilers, the shell and the C++ library; never in a diagnostic on the source, or its excerpt.
_STARVED = re.compile(
    r"^(?![ \t]|.*(?::\d+:\d+|\(\d+\)): ).*"
    r"(?:\bKilled\b|signal 9\b|out of memory|memory exhausted|Memory allocation failure|'std::bad_alloc')",
    re.M,
).search
_MOST_KEPT = 16 << 20


class Relay:
    """ninja writes to `inlet`. That is a terminal if our own output is, so its progress stays on one line."""

    def __init__(self) -> None:
        sys.stdout.flush()
        if os.isatty(1):
            import fcntl

            self._outlet, self.inlet = os.openpty()
            fcntl.ioctl(self.inlet, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
            modes = termios.tcgetattr(self.inlet)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(self.inlet, termios.TCSANOW, modes)
        else:
            self._outlet, self.inlet = os.pipe()
        self._kept = bytearray()  # from the first failure on
        self._tail = b""

    def pump(self, seconds: float) -> bool:
        """Pass on what comes within that time. Returns whether anything did."""
        if not select.select([self._outlet], [], [], seconds)[0]:
            return False
        data = _ANNOUNCEMENT.sub(b"", os.read(self._outlet, 1 << 16))
        if self._kept:
            self._kept += data[: _MOST_KEPT - len(self._kept)]
        elif b"FAILED: " in self._tail + data:
            self._kept += self._tail + data
        self._tail = (self._tail + data)[-16:]
        with suppress(BlockingIOError):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        return True

    def close(self) -> None:
        os.close(self._outlet)
        os.close(self.inlet)

    def failures(self) -> dict[str, bool]:
        """Each failed step's output, and whether it was starved. Before 1.13, ninja shows a kill as silence."""
        text = os.fsdecode(_ESCAPES.sub(b"", self._kept))
        return {
            output: code == "137" or bool(_STARVED(said)) or not (code or said)
            for code, output, said in _FAILED.findall(text)
        }
