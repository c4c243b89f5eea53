"""Take the pictures in screenshots/ from the running app, on generated data.

It needs root: in private namespaces it mounts a sparse 500 GB disk image, so df and every size are real.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helpers import HYGIENE, write
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features.demo import demo_files
from hygiene_tui.tui.app import Hygiene

HOME = Path("/mnt/op")  # not under /home, which may hold the checkout
GB = 10**9
# A new network namespace starts with its loopback down.
UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
WRITER = """
import os, socket, sys, time
open("/proc/self/comm", "w").write("node")
server = socket.create_server(("127.0.0.1", 5173))
file = os.open("task.output", os.O_WRONLY | os.O_CREAT)
for step in range(10**4):
    os.posix_fallocate(file, 0, 3 * 10**9 + step * 2_000_000)
    time.sleep(0.1)
"""


class Pictured(Hygiene):
    def export_screenshot(self, **options):
        """Viewers use their own monospace font, and fetch nothing."""
        return re.sub(r"@font-face \{.*?\}", "", super().export_screenshot(**options), flags=re.DOTALL)


def build():
    with tempfile.NamedTemporaryFile() as image:
        image.truncate(510 * GB)
        subprocess.run(
            ["mkfs.ext4", "-q", "-m0", "-T", "largefile", "-O", "^has_journal", image.name], check=True
        )
        subprocess.run(["mount", "-o", "loop,noinit_itable", image.name, HOME.parent], check=True)
    subprocess.run([sys.executable, "-c", UP], check=True)
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(HOME=str(HOME), TMPDIR=str(HOME / "tmp"), PATH=path, USER="op")
    (HOME / "tmp").mkdir(parents=True)
    os.chdir(HOME)
    demo_files.build(str(HOME), unit=3_000_000)
    room = os.statvfs(HOME)
    write(HOME / "datasets/corpus.bin", room.f_bavail * room.f_frsize - 80 * GB)
    task = HOME / "agent-output/api-docs"
    agent = write(HOME / "bin/claude", '#!/bin/sh\n"$@"; :\n')
    agent.chmod(0o755)
    subprocess.Popen([agent, sys.executable, "-c", WRITER], cwd=task)
    wrapper = subprocess.Popen([*HYGIENE, "run", "--", "sleep", "3600"])
    time.sleep(2)
    wrapper.kill()
    wrapper.wait()


async def take(folder, size, settle, shots):
    app = Pictured(Context(read_scope(), inline=False))
    async with app.run_test(size=size) as pilot:
        await asyncio.sleep(settle)
        for name, keys in shots:
            await pilot.press(*keys.split())
            await asyncio.sleep(1.5)
            (folder / f"{name}.svg").write_text(app.export_screenshot())


def main(folder):
    if os.getpid() != 1:
        private = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc", "--kill-child"]
        if os.geteuid():
            sys.exit("this mounts a disk image in a private namespace; run it as root")
        folder.mkdir(exist_ok=True)
        sys.exit(subprocess.run([*private, sys.executable, __file__, folder]).returncode)
    build()
    with demo_files.server(str(HOME)):
        asyncio.run(take(folder, (160, 48), 34, [("dashboard", ""), ("light", "t 2 j j")]))
        small = [
            ("tasks", ""),
            ("drill-down", "enter"),
            ("preview", "escape p j j j j j j j space"),
            ("confirm", "d"),
            ("report", "y"),
        ]
        asyncio.run(take(folder, (80, 24), 6, small))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
