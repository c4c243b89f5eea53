"""The dashboard and its watcher start. `make quick` runs this at the floors and on the newest Python."""

import subprocess
import sys
from contextlib import closing

from helpers import HYGIENE, MB, eventually, write
from hygiene_tui.system.watcher import Watcher
from terminal import Terminal


def test_the_dashboard_starts_on_a_terminal_and_follows_a_change(root, home):
    with Terminal(*HYGIENE, root, size=(160, 48)) as terminal:
        terminal.until("can go")
        write(root / "fresh/node_modules/blob", 3 * MB)
        terminal.until("fresh")
        terminal.type("q")
        assert terminal.wait() == 0
    assert [report.read_text() for report in home.rglob("crashes/*")] == []


def test_the_first_frame_waits_for_no_module_that_it_does_not_use():
    late = {"plotille", "squarify", "git", "prometheus_client"}
    for name in ("kinds.table", "engine.scan", "engine.plans", "tui.screens.dialogs"):
        late.add(f"hygiene_tui.{name}")
    code = "import sys, hygiene_tui.tui.app; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert late.intersection(imported) == set()


def test_the_watcher_hears_a_new_file(root):
    heard = []
    with closing(Watcher(heard.append, lambda: None)) as watcher:
        watcher.watch([str(root)])
        write(root / "new")
        eventually(lambda: str(root / "new") in heard)
        assert watcher.problem == ""
