"""Acting on a process, a file or a worktree from the screen. Each target is the test's own."""

import asyncio
import json

import psutil
import pytest

from driver import dashboard
from helpers import (
    LOW,
    MB,
    SESSION,
    age,
    commit,
    configure,
    expired_task,
    git,
    hygiene,
    python,
    repository,
    worktree,
    write,
)
from hygiene_tui.actions import signals
from hygiene_tui.tui.screens.dialogs import TypedConfirmation
from hygiene_tui.tui.screens.history import HistoryScreen


async def ask_about(ui, process, key, verb):
    await ui.until(lambda: [process.pid for process in ui.app.dashboard.cursor.processes] == [process.pid])
    await ui.press(key)
    await ui.until(lambda: f"{verb} " in ui.text() and f"pid {process.pid}?" in ui.text())


async def test_what_blocks_a_row_is_stopped_and_killed_only_if_asked_again(root, spawn, monkeypatch):
    monkeypatch.setattr(signals, "GRACE", 0.3)
    served = expired_task(root / "served")
    stubborn = spawn(*python("import signal; signal.signal(15, signal.SIG_IGN)"), cwd=served)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.go_to(served / "node_modules")
        await ask_about(ui, stubborn, "x", "Stop")
        await ui.press("enter")
        assert ui.app.screen is ui.app.dashboard, "Enter alone cancels"
        await ask_about(ui, stubborn, "x", "Stop")
        await ui.agree()
        await ui.until("Kill 1 process?")
        assert stubborn.poll() is None
        await ui.agree()
        await ui.until(lambda: stubborn.poll() == -9)
        await ui.until("2 marked")


@pytest.mark.parametrize(
    ("answer", "stays_paused"), [(["tab", "enter"], True), (["tab", "tab", "enter"], False)]
)
async def test_a_paused_process_stays_visible_and_quitting_offers_to_resume_it(
    root, spawn, answer, stays_paused
):
    served = expired_task(root / "served")
    server = spawn(*python(""), cwd=served)
    async with dashboard(root) as ui:
        await ui.go_to(served / "node_modules")
        await ask_about(ui, server, "P", "Pause")
        await ui.agree()
        await ui.until("1 paused (5)")
        await ui.press("q")
        await ui.until("Resume 1 paused process before quitting?")
        await ui.press(*answer)
        await ui.until(lambda: ui.app.return_code == 0)
    assert (psutil.Process(server.pid).status() == psutil.STATUS_STOPPED) is stays_paused


async def test_one_file_goes_from_the_drill_down_only_after_typing_yes(root):
    dump, database = write(root / "task/trace.bin", 9 * MB), write(root / "task/app.sqlite", 5 * MB)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("enter")
        await ui.until("trace.bin")
        await ui.press("D")
        await ui.until("Type yes")
        await ui.press("enter", "y", "enter")
        assert isinstance(ui.app.screen, TypedConfirmation) and dump.exists()
        await ui.press(*"yes", "enter")
        await ui.until(lambda: getattr(ui.app.screen, "_selected", "") == (str(database), False))
        await ui.press("D")
        await ui.until("Delete this database for good?")
        assert "There is no way back" in ui.text()
    assert database.exists() and not dump.exists()


async def test_a_blob_takes_its_model_and_the_explorer_leaves_that(root):
    blob = write(root / "task/models--org--name/blobs/ab12", 9 * MB)
    write(root / "task/notes.md")
    async with dashboard(root, size=(80, 24)) as ui:
        for name in ("models--org--name/", "blobs/", "ab12"):
            await ui.press("enter")
            await ui.until(lambda name=name: name in ui.text() and "measuring" not in ui.text())
        await ui.press("D")
        await ui.until("ab12 is a part of this model")
        await ui.press(*"yes", "enter")
        await ui.until(lambda: getattr(ui.app.screen, "folder", "") == f"{root}/task")
    assert not blob.parents[1].exists()


@pytest.mark.parametrize("key", "dD")
async def test_marked_files_go_after_one_typed_yes(root, spawn, key):
    files = [write(root / f"task/{name}.bin", (9 - rank) * MB) for rank, name in enumerate("abcd")]
    spawn(*python("file = open(sys.argv[1])", files[2]))
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("enter")
        await ui.until("d.bin")
        await ui.press(*["space", "j"] * 3, "space", "space")
        assert ui.text().count("[x]") == 3
        await ui.press(key)
        await ui.until("Delete 2 marked items for good?")
        assert "c.bin: open in" in ui.text()
        await ui.press(*"yes", "enter")
        await ui.until("Deleted 2 of 2")
    assert [file.exists() for file in files] == [False, False, True, True]


async def test_a_worktree_is_shelved_and_restored_and_its_shelf_dropped(root, tmp_path):
    tree = worktree(repository(tmp_path / "main"), root / "tree")
    write(tree / "notes.md", "mine")
    age(tree)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("2")
        await ui.until(lambda: "S Shelve" in ui.footer() and "notes.md" in ui.text())
        await ui.press("S")
        await ui.until("Shelve this worktree?")
        await ui.agree()
        await ui.until("R lists the shelves")
        assert not tree.exists()
        await ui.press("escape", "R")
        await ui.until("D Drop the shelf")
        await ui.press("enter")
        await ui.until("Restore this?")
        await ui.agree()
        await ui.until("its shelf stays")
        await ui.press("escape", "D", *"yes", "enter")
        await ui.until("Nothing here is waiting")
    assert (tree / "notes.md").read_text() == "mine"


async def test_merged_worktrees_come_first_and_one_key_marks_them(root, tmp_path):
    main = repository(tmp_path / "main")
    for name in ("landed", "open"):
        commit(worktree(main, root / name), {name: "x" * 90_000 if name == "open" else "x"})
    git(main, "merge", "--no-ff", "-m", "merge", "landed")
    for folder in (main, root / "landed", root / "open"):
        age(folder, 1)
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("2", "m")
        assert [(row.git.branch, row.git.commits.merge_status) for row in ui.app.dashboard.table.rows] == [
            ("landed", "merged"),
            ("open", "unpushed"),
        ]
        assert {item.path for item in ui.view.chosen} == {f"{root}/landed", f"{root}/control/node_modules"}
        for word, count in (("merged", 1), ("unpushed", 1), ("pushed", 0)):
            await ui.press("escape", "slash", *word, "enter")
            assert len(ui.app.dashboard.table.rows) == count


async def test_a_cancelled_plan_leaves_the_marks_as_they_were(root):
    configure(LOW)
    expired_task(root / "young", 2)
    async with dashboard(root) as ui:
        await ui.go_to(root / "control/node_modules")
        await ui.press("space", "g")
        await ui.until("cannot reach green")
        await ui.press("g", "enter")
        await ui.until("Delete 2 items")
        await ui.press("escape", "escape")
        assert (ui.app.screen, ui.view.chosen) == (ui.app.dashboard, [])


async def test_history_is_newest_first_and_finds_one_deletion(root):
    for name in ("first", "second", "third"):
        expired_task(root / name)
        await asyncio.to_thread(hygiene, "purge", root, "--yes")
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("R")
        await ui.until("first/node_modules")
        assert ui.text().index("third/") < ui.text().index("second/") < ui.text().index("first/")
        await ui.press("l", "slash", *"second", "enter", "enter")
        await ui.until(lambda: "second/node_modules" in ui.text() and "third" not in ui.text())
        assert not isinstance(ui.app.screen, HistoryScreen)


async def test_the_plan_leaves_a_worktree_in_which_a_live_session_waits(root, home, tmp_path, spawn):
    configure(LOW)
    main = repository(tmp_path / "main")
    waiting, _ = (age(worktree(main, root / name), 1) for name in ("waiting", "idle"))
    age(write(home / f".claude/projects/-x/{SESSION}.jsonl", json.dumps({"cwd": str(waiting)})), 1)
    pid = spawn(*python("")).pid
    write(home / f".claude/sessions/{pid}.json", json.dumps({"pid": pid, "sessionId": SESSION}))
    async with dashboard(root) as ui:
        await ui.press("g")
        await ui.until("cannot reach green")
        await ui.press("g", "enter")
        await ui.until("Delete 2 items")
        assert {item.path for item in ui.app.screen.plan.items} == {
            f"{root}/idle",
            f"{root}/control/node_modules",
        }
