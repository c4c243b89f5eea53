"""A real pseudo-terminal with a program in it."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time


class Terminal:
    def __init__(self, *command, size=(80, 24), env=None, **options):
        self.fd, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            env=dict(env or os.environ) | {"TERM": "xterm-256color", "COLUMNS": "", "LINES": ""},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )
        os.close(inner)
        self.output = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    def type(self, text):
        os.write(self.fd, text.encode())

    def read(self, seconds):
        try:
            chunk = os.read(self.fd, 1 << 16) if select.select([self.fd], [], [], seconds)[0] else b""
        except OSError:
            time.sleep(0.01)
            return b""
        self.output += chunk
        return chunk

    def until(self, text, seconds=60):
        """All that was written up to it, which is then forgotten."""
        deadline = time.monotonic() + seconds
        while text.encode() not in self.output:
            assert time.monotonic() < deadline, self.output[-3000:].decode(errors="replace")
            self.read(0.1)
        before, _, self.output = self.output.partition(text.encode())
        return before.decode(errors="replace")

    def wait(self, seconds=60):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, self.output[-3000:].decode(errors="replace")
            self.read(0.05)
        return self.process.returncode
