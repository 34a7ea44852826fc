"""Passes ninja's output on to the user, and reads from it which steps failed and which ran out of memory."""

import os
import re
import select
import sys
import termios
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

_ESCAPES = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_ANNOUNCEMENT = re.compile(rb"ninja: Jobserver mode detected: [^\n]*\n")
_FAILED = re.compile(r"^FAILED: (?:\[code=(\d+)\] )?(.*?) ?\n.*\n((?:(?!FAILED: |ninja: |\r|\[\d+/\d+\] ).*\n)*)", re.M)
# Out-of-memory messages of the compilers, the shell and the C++ library. Diagnostics and quoted source do not match.
_OUT_OF_MEMORY = re.compile(
    r"^(?![ \t]|.*(?::\d+:\d+|\(\d+\)): ).*"
    r"(?:\bKilled\b|signal 9\b|out of memory|memory exhausted|Memory allocation failure|'std::bad_alloc')",
    re.M,
).search
_MAX_KEPT = 16 << 20
_MAX_WAITING = 64  # pieces of output, each of at most 64 kB


class OutputRelay:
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
        # A thread writes, as the reader may pause, and the caller must go on watching memory meanwhile.
        self._writer, self._waiting = ThreadPoolExecutor(1), deque[Future[None]]()

    def pump(self, seconds: float) -> bool:
        """Pass on the output that arrives within that time. Returns whether there may be more.

        With no time, it waits for the reader if need be.
        """
        while self._waiting and self._waiting[0].done():
            self._waiting.popleft().result()
        if len(self._waiting) >= _MAX_WAITING:  # ninja must wait too
            wait([self._waiting[0]], seconds or None)
            return True
        if not select.select([self._outlet], [], [], seconds)[0]:
            return False
        data = _ANNOUNCEMENT.sub(b"", os.read(self._outlet, 1 << 16))
        if self._kept:
            self._kept += data[: _MAX_KEPT - len(self._kept)]
        elif b"FAILED: " in self._tail + data:
            self._kept += self._tail + data
        self._tail = (self._tail + data)[-16:]
        self._waiting.append(self._writer.submit(_show, data))
        return True

    def close(self) -> None:
        os.close(self._outlet)
        os.close(self.inlet)
        self._writer.shutdown()
        for written in self._waiting:
            written.result()

    def failures(self) -> dict[str, bool]:
        """Whether each failed step ran out of memory, by its output.

        Before 1.13, ninja prints nothing for a killed step.
        """
        text = os.fsdecode(_ESCAPES.sub(b"", self._kept))
        return {
            output: code == "137" or bool(_OUT_OF_MEMORY(said)) or not (code or said)
            for code, output, said in _FAILED.findall(text)
        }


def _show(data: bytes) -> None:
    with suppress(BlockingIOError):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
