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

from driver import Driver
from helpers import HYGIENE, age, write
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features import demo
from hygiene_tui.tui.app import Hygiene

HOME = Path("/mnt/op")  # not under /home, which may hold the checkout
GB = 10**9
# A new network namespace starts with its loopback down.
UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
WRITER = """
import os, socket, sys, time
open("/proc/self/comm", "w").write("node")
server = socket.create_server(("127.0.0.1", 5173))
file = os.open("server.log", os.O_WRONLY | os.O_CREAT)
for step in range(10**4):
    os.posix_fallocate(file, 0, 12 * 10**9 + step * 2_000_000)
    time.sleep(0.1)
"""
LARGE = [("dashboard", "", "frees"), ("light", "t 2 j j", "Way back"), ("map", "t v enter", "billing")]
SMALL = [
    ("tasks", "", "ready to purge"),
    ("drill-down", "enter", "By size"),
    ("preview", "escape p home j", "frees"),
    ("worktrees", "2", "merged"),
    ("confirm", "d", "This frees"),
    ("chart", "escape f", "Free space"),
]
DRILL = [
    ("The disk is low, and a log is growing", "", "growing"),
    ("5 shows who writes it", "5", "x Stop"),
    ("x stops the writer", "x", "asked to end"),
    ("e empties the log", "y", "stopped"),
    ("Its last megabyte stays", "e", "Type yes"),
    ("Still low", "y e s enter", "LOW"),
    ("g plans the way back to green", "g", "This gets back to green"),
    ("The result, measured by df", "y", "measured by df"),
    ("Green again", "escape 1", " OK "),
]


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
    HOME.mkdir()
    os.chdir(HOME)
    demo.build(str(HOME), unit=3_000_000)
    room = os.statvfs(HOME)
    write(HOME / "datasets/corpus.bin", room.f_bavail * room.f_frsize - 92 * GB)
    age(HOME / "datasets", 90)
    task = HOME / "agent-output/api-docs"
    agent = write(HOME / "bin/claude", '#!/bin/sh\n"$@"; :\n')
    agent.chmod(0o755)
    subprocess.Popen([agent, "sleep", "3600"], cwd=HOME / "agent-output/launch-video")
    write(HOME / "bin/server.js", WRITER)
    subprocess.Popen(
        ["node", HOME / "bin/server.js"],
        executable=sys.executable,
        env=os.environ | {"CLAUDE_CODE_SESSION_ID": "demo", "PYTHONHOME": sys.base_prefix},
        cwd=task,
        start_new_session=True,
    )
    wrapper = subprocess.Popen([*HYGIENE, "run", "--", "sleep", "3600"])
    time.sleep(2)
    wrapper.kill()
    wrapper.wait()


async def take(size, settle, steps):
    """Return a picture for each step: its caption, the keys to press, and text to wait for."""
    app, pictures = Pictured(Context(read_scope(), inline=False)), {}
    async with app.run_test(size=size) as pilot:
        await asyncio.sleep(settle)
        for name, keys, awaited in steps:
            await pilot.press(*keys.split())
            await Driver(pilot).until(awaited)
            await asyncio.sleep(2)
            pictures[name] = app.export_screenshot(title=name if " " in name else None)
    return pictures


def animation(frames, seconds=2.5):
    """Return one SVG that shows each frame in turn. A viewer that cannot animate shows the first."""
    box, share = re.search(r'viewBox="[^"]*"', frames[0])[0], 100 / len(frames)
    style = (
        f"@keyframes turn {{ 0% {{ opacity: 1 }} {share:.3f}%, 100% {{ opacity: 0 }} }}"
        f".frame {{ animation: turn {seconds * len(frames)}s step-end infinite }}"
    )
    layers = (
        f'<g class="frame" opacity="{int(not at)}" style="animation-delay: {at * seconds}s">{frame}</g>'
        for at, frame in enumerate(frames)
    )
    whole = f'<svg xmlns="http://www.w3.org/2000/svg" {box}><style>{style}</style>{"".join(layers)}</svg>'
    return re.sub(r"\s*\n\s*", " ", whole)


def main(folder):
    if os.getpid() != 1:
        private = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc", "--kill-child"]
        if os.geteuid():
            sys.exit("this mounts a disk image in a private namespace; run it as root")
        folder.mkdir(exist_ok=True)
        sys.exit(subprocess.run([*private, sys.executable, __file__, folder]).returncode)
    build()
    with demo.server(str(HOME)):
        pictures = asyncio.run(take((160, 48), 34, LARGE)) | asyncio.run(take((80, 24), 6, SMALL))
        pictures["drill"] = animation(list(asyncio.run(take((80, 24), 6, DRILL)).values()))
    for name, picture in pictures.items():
        (folder / f"{name}.svg").write_text(picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
