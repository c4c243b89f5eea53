"""Take the pictures in screenshots/ from the running app, on generated data.

It needs root: in private namespaces it mounts a sparse 500 GB disk image, so df and every size are real.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from driver import Driver
from helpers import age, write
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features.demo import home as demo
from hygiene_tui.features.demo.stand_ins import stand_ins
from hygiene_tui.tui.app import Hygiene

HOME = Path("/mnt/op")  # not under /home, which may hold the checkout
GB, UNIT = 10**9, 3_000_000
LARGE = [
    ("dashboard", "enter", "frees"),
    ("causes", "g", "D delete"),
    ("light", "escape t 2 j j", "Way back"),
    ("map", "t v", "billing"),
]
SMALL = [
    ("tasks", "", "can go"),
    ("drill-down", "enter j enter", "Explorer"),
    ("preview", "escape p home", "frees"),
    ("worktrees", "2", "merged"),
    ("sessions", "4", "Fix the"),
    ("confirm", "d", "This frees"),
    ("chart", "escape f", "Free space"),
]
DRILL = [
    ("The disk is low, and falling", "", "cause"),
    ("g says what filled it, and who", "g", "Stop the writer"),
    ("x stops the retry loop", "x", "asked to end"),
    ("Now D can take the folder", "y", "Delete it"),
    ("D shows what is in it", "D", "Type yes"),
    ("Deleted, and measured by df", "y e s enter", " OK "),
    ("The rest is a few decisions", "p space", "marked"),
    ("d asks first", "d", "This frees"),
    ("The report has the same layout", "y", "measured by df"),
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
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(HOME=str(HOME), TMPDIR=str(HOME / "tmp"), PATH=path, USER="op")
    os.environ["DOCKER_HOST"] = f"unix://{HOME}/no-engine"
    HOME.mkdir()
    os.chdir(HOME)
    demo.build(str(HOME), UNIT)
    room = os.statvfs(HOME)
    write(HOME / "datasets/corpus.bin", room.f_bavail * room.f_frsize - 130 * GB)
    age(HOME / "datasets", 90)


async def take(size, settle, steps):
    """Return a picture for each step: its caption, the keys to press, and text to wait for."""
    app, pictures = Pictured(Context(read_scope(), inline=False)), {}
    async with app.run_test(size=size) as pilot:
        await asyncio.sleep(settle)
        for name, keys, awaited in steps:
            for key in keys.split():
                await pilot.press(key)
                await asyncio.sleep(0.6)
            await Driver(pilot).until(awaited, seconds=600)  # a purge hashes 40 GB of packages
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
        f'<g class="frame" opacity="{0 if at else 1}" style="animation-delay: {at * seconds}s">{frame}</g>'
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
    with stand_ins(read_scope(), UNIT):
        pictures = asyncio.run(take((160, 48), 34, LARGE)) | asyncio.run(take((80, 24), 6, SMALL))
        pictures["drill"] = animation(list(asyncio.run(take((80, 24), 6, DRILL)).values()))
    for name, picture in pictures.items():
        (folder / f"{name}.svg").write_text(picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
