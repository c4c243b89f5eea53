"""The dashboard on the real engine, driven by keys and the mouse."""

import asyncio
import re
import threading
import time

import pytest

from driver import dashboard, steady_gauge
from helpers import (
    DAY,
    HYGIENE,
    MB,
    MIB,
    ROOMY,
    configure,
    expired_task,
    free,
    hygiene,
    is_running,
    items,
    layout,
    measured,
    purge,
    python,
    repository,
    small_disk,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.tui.screens.purge import Progress
from terminal import Terminal


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_watch_preview_confirm_purge_report(root, tmp_path, spawn, size):
    tree = worktree(repository(tmp_path / "main"), root / "tree")
    young, served = expired_task(root / "young", 2), expired_task(root / "served")
    spawn(*python(""), cwd=served)
    async with dashboard(root, size=size) as ui:
        await ui.until("can go, nothing lost")
        await ui.press("p")
        await ui.until("2 marked")
        await ui.press("d")
        await ui.until("Delete 2 items for good?")
        await ui.press("enter")
        assert ui.app.screen is ui.app.dashboard and tree.exists(), "Enter alone never deletes"
        await ui.go_to(served / "node_modules")
        await ui.press("space")
        await ui.until("Kept: ")
        await ui.go_to(young / "node_modules")
        await ui.press("space")
        report = await ui.confirm()
        await ui.until("3 deleted")
        assert ui.text().index("measured by df") < ui.text().index("Estimated") < ui.text().index("3 deleted")
        await ui.press("escape")
        await ui.until("nothing can go")
        await ui.press("l")
        await ui.until("purge (person)")
        await ui.press("enter")
        await ui.until(lambda: getattr(ui.app.screen, "report", None) == report)
    assert [path.parent.name for path in root.glob("*/node_modules")] == ["served"]
    assert not tree.exists() and (young / "report.md").exists()


async def test_a_mark_follows_its_path_through_sorts_and_scans(root):
    tasks = [
        layout(root / name, {"builds/x": size * MB}, days=1) for name, size in (("a", 1), ("b", 2), ("c", 3))
    ]
    async with dashboard(root) as ui:
        await ui.press("p", "a")
        await ui.go_to(tasks[2] / "builds")
        await ui.press("space", "s", "s", "s")
        layout(root / "0-new", {"builds/x": 9 * MB}, days=1)
        await ui.press("r")
        await ui.until("0-new/builds")
        assert ui.app.dashboard.row.path == str(tasks[2] / "builds")
        assert [result.path for result in (await ui.confirm()).results] == [str(tasks[2] / "builds")]
    assert [(task / "builds").exists() for task in tasks] == [True, True, False]


async def test_only_what_was_listed_is_deleted(root):
    async with dashboard(root) as ui:
        await ui.press("d")
        late = expired_task(root.parent / "late").rename(root / "late")
        await ui.until(lambda: len(ui.view.chosen) == 2)
        await ui.press("tab", "enter")
        await ui.until("1 deleted")
    assert (late / "node_modules").exists()


async def test_a_purge_can_be_stopped_between_items(root, monkeypatch):
    expired_task(root / "second")
    step = Progress.step

    def slow(progress, done, item):
        step(progress, done, item)
        if done:
            progress.stop.wait(30)

    monkeypatch.setattr(Progress, "step", slow)
    async with dashboard(root) as ui:
        await ui.press("d")
        await ui.agree()
        await ui.until("2 of 2")
        await ui.press("escape")
        await ui.until("1 deleted, 1 skipped")
    assert (root / "second/node_modules").exists()


async def test_new_tasks_writes_and_another_purge_show_without_a_key(root):
    async with dashboard(root) as ui:
        write(root / "fresh/node_modules/a/b/blob", 3 * MB)
        await ui.until("fresh")
        write(root / "fresh/node_modules/a/b/more", 4 * MB)
        await ui.until("7 MB")
        await asyncio.to_thread(hygiene, "purge", root, "--yes")
        await ui.until("nothing can go")


async def test_it_paints_the_last_rows_and_deletes_none_until_the_scan_confirms_them(root, monkeypatch):
    hygiene("status", root)
    gate, facts = threading.Event(), FactReader.facts
    monkeypatch.setattr(FactReader, "facts", lambda *arguments: gate.wait(30) and facts(*arguments))
    async with dashboard(root, scanned=False) as ui:
        await ui.until("last known")
        assert all(
            phrase in ui.text() for phrase in ("free of", "scanning", "~20.5kB", "[~] ", "1 dependency")
        )
        await ui.press("d")
        await ui.until("These are the last known rows")
        assert ui.app.screen is ui.app.dashboard
        gate.set()
        await ui.until("1 marked")
        await ui.until(lambda: "last known;" not in ui.text() and "[~]" not in ui.text())


async def test_one_key_changes_the_period_of_projects_the_explorer_and_the_chart(root):
    now = time.time()
    for days, size in ((7, 1), (1, 4)):
        write(root / "task/data/blob", size * MIB)
        measured(root, clock=lambda days=days: now - days * DAY)
    write(root / "task/data/blob", 10 * MIB)
    async with dashboard(root) as ui:
        await ui.until("+6.3 MB")
        assert "growth in the last day" in ui.text()
        await ui.press("b")
        await ui.until("+9.4 MB")
        assert "growth in the last week" in ui.text()
        await ui.press("f")
        await ui.until(lambda: re.search(r"10.5 MB │.*▁.*▇ root \+9.4 MB", ui.text()))
        await ui.press("escape", "enter")
        await ui.until(lambda: re.search(r"\+9.4 MB .*data/", ui.text()))
        await ui.press("v", "b", "b", "b")
        await ui.until("10.5 MB +6.3 MB")


async def test_protecting_is_for_good_and_can_be_undone(root):
    async with dashboard(root) as ui:
        await ui.press("p", "j", "K")
        await ui.until("protected by you")
    assert purge(root) == {}
    async with dashboard(root) as ui:
        await ui.press("p", "j", "K")
        await ui.until("1 marked")


async def test_a_root_added_from_the_screen_is_saved(root):
    file = configure("# mine\nprotect = []")
    async with dashboard(size=(80, 24)) as ui:
        await ui.until("Press n to add")
        await ui.press("n", *"nope", "enter")
        await ui.until("nope does not exist")
        await ui.press("ctrl+u", *"../root", "enter")
        await ui.until("control")
    assert file.read_text().startswith("# mine\n")
    assert list(items()) == [root / "control/node_modules"]


async def test_drilling_filtering_and_odd_names(root):
    layout(root / "[bold]app\x1b[31m", {"[slug]/big": 5 * MB, "small": "x"})
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("slash", *"bold", "enter")
        await ui.until(lambda: "[bold]app\\x1b[31m" in ui.text() and "control" not in ui.text())
        await ui.press("enter")
        await ui.until(lambda: "[slug]/" in ui.text() and "measuring" not in ui.text())
        assert ui.text().index("[slug]/") < ui.text().index("small")
        await ui.press("enter")
        await ui.until("big")
        await ui.press("left", "y")
        assert ui.app.clipboard.endswith("[bold]app\\x1b[31m/[slug]")
        await ui.press("escape", "escape")
        await ui.until("control")


async def test_many_logs_are_one_row_that_opens_and_the_mouse_marks(home, monkeypatch):
    steady_gauge(monkeypatch)
    layout(home / ".claude/debug", [f"{number}.txt" for number in range(50)])
    async with dashboard(size=(80, 24)) as ui:
        await ui.until("3 Purge")
        await ui.pilot.click("#tab-purge")
        await ui.until("debug/… (50 files)")
        await ui.press("j", "enter")
        await ui.until("debug/0.txt")
        await ui.pilot.click("#purge", offset=(2, 3))
        await ui.until("49 marked")
        assert "[-]" in ui.text()


@pytest.mark.mounts
def test_from_alert_to_cause_to_green(tmp_path, spawn):
    disk = small_disk(tmp_path / "disk", "200m")
    layout(disk / "root/old", {"builds/x": 20 * MB})
    for name, days in (("idle", 5), ("recent", 1)):
        layout(disk / "root" / name, {"builds/x": 40 * MB}, days)
    configure(thresholds("95MB", "10MB"))
    grow = (
        "file = open(sys.argv[1], 'ab', 0)\nfor _ in range(300): file.write(b'x' * 200_000); time.sleep(0.02)"
    )

    async def journey():
        async with dashboard(disk / "root") as ui:
            writer = spawn(*python(grow, write(disk / "deep/down/task.output")), ready=False)
            await ui.until(f"pid {writer.pid}")
            await ui.until("Now LOW")
            await asyncio.to_thread(writer.stdout.readline)
            await ui.until(lambda: ui.view.snapshot.volumes[0].free == free(disk))
            await ui.press("g")
            await ui.until("above the line")
            await ui.press("g")
            await ui.until("This gets back to green")
            await ui.agree()
            await ui.until("+60 MB")
            await ui.press("escape")
            await ui.until(" OK ")

    asyncio.run(journey())
    assert [path.parent.name for path in disk.glob("root/*/builds")] == ["recent"]


async def test_an_abandoned_run_is_stopped_after_confirmation(spawn):
    configure(ROOMY)
    wrapper = spawn(*HYGIENE, "run", "--", "sh", "-c", "echo $$; exec sleep 300")
    wrapper.kill()
    async with dashboard() as ui:
        await ui.until(lambda: any(session.state == "abandoned" for session in ui.view.snapshot.sessions))
        await ui.press("4", "x")
        await ui.until("Stop 1 process?")
        await ui.press("enter")
        assert is_running(wrapper.said)
        await ui.press("x")
        await ui.until("Stop 1 process?")
        await ui.agree()
        await ui.until("Stopped sleep")
    assert not is_running(wrapper.said)


async def test_handoff_audit_help_and_the_palette(root):
    project = repository(root / "shop", **{".hygiene.toml": '[handoff]\nbuild = "touch built.log"'})
    async with dashboard(root) as ui:
        await ui.press("h")
        await ui.until("never run")
        await ui.press("enter")
        await ui.until("touch built.log")
        assert not (project / "built.log").exists()
        await ui.agree()
        await ui.until("exited 0")
        await ui.press("escape")
        await ui.until(lambda: "NOT CLEAN" in ui.text() and "never run" not in ui.text())
        await ui.press("escape", "u")
        await ui.until("If every agent stopped today")
        await ui.press("escape", "ctrl+p", *"Help")
        await ui.until("Key: ?")
        await ui.press("enter")
        await ui.until("or the guard, if it is on")


def test_typing_ahead_lands_where_it_should_and_a_stray_word_deletes_nothing(root):
    expired_task(root / "ready")
    with Terminal(*HYGIENE, root, size=(160, 48)) as terminal:
        terminal.until("2 marked")
        terminal.type("p/ready\r")
        terminal.until("Purge preview /ready")
        terminal.type("dy")
        terminal.until("for good?")
        terminal.type("\x11")
        assert terminal.wait() == 0
    assert len(list(root.glob("*/node_modules"))) == 2


async def test_every_path_in_a_long_confirmation_can_be_reached(root):
    layout(root / "task", [f"{number:02}/builds/x" for number in range(60)])
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("d")
        await ui.until("Delete 61 items for good?")
        assert "59/" not in ui.text()
        await ui.press("end")
        await ui.until(lambda: "59/" in ui.text() and "Cancel" in ui.text())
