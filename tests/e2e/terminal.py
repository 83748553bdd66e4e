"""Runs a command on a real pseudo-terminal, and shows what an emulator makes of its output."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import termios
import time

import pyte

ALTERNATE_SCREEN = 1049 << 5  # pyte keeps private modes shifted


class Terminal:
    def __init__(self, columns, rows):
        self.master, self.slave = pty.openpty()
        self.first_mode = termios.tcgetattr(self.slave)
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.process = None
        self.resize(columns, rows)

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.screen.resize(rows, columns)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, timeout):
        """Takes in a whole burst of output."""
        while select.select([self.master], [], [], timeout)[0]:
            chunk = os.read(self.master, 65536)
            self.output += chunk
            self.stream.feed(chunk)
            timeout = 0.01

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def wait_for(self, condition, timeout=20):
        """CONDITION is text that the screen must come to hold, or a function of its text."""
        deadline = time.monotonic() + timeout
        while not (condition(self.text) if callable(condition) else condition in self.text):
            assert time.monotonic() < deadline, f"waited for {condition!r}:\n{self.text}"
            self.read(0.05)

    def wait_for_exit(self):
        self.wait_for(lambda _: self.process.poll() is not None, 60)
        self.read(0)
        return self.process.returncode

    @property
    def is_as_it_was(self):
        return (
            termios.tcgetattr(self.slave) == self.first_mode
            and ALTERNATE_SCREEN not in self.screen.mode
            and pyte.modes.DECAWM in self.screen.mode
            and not self.screen.cursor.hidden
        )


@contextlib.contextmanager
def running(heapwhy, *args, columns=100, rows=40, env=None, **popen):
    """heapwhy in the foreground of a terminal of its own."""
    terminal = Terminal(columns, rows)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
    try:
        with heapwhy.popen(
            *args,
            env={"TERM": "xterm", "LC_ALL": "C.UTF-8", **(env or {})},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **streams,
            **popen,
        ) as terminal.process:
            try:
                yield terminal
            finally:
                terminal.process.kill()
    finally:
        os.close(terminal.master)
        os.close(terminal.slave)
