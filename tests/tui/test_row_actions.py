"""Keys act on the row under the cursor, and the screen says what each row frees and how it comes back."""

import gc
import os
import weakref

import pytest

from driver import dashboard
from helpers import (
    LOW,
    MB,
    age,
    configure,
    expired_task,
    hygiene,
    installed,
    layout,
    python,
    repository,
    worktree,
    write,
)
from hygiene_tui.tui import keys
from hygiene_tui.tui.view_model import Pane


def test_no_two_actions_share_a_key():
    bound = [key for action in keys.ACTIONS.values() for key in action.key.split(",")]
    assert len(bound) == len(set(bound))


async def test_the_footer_follows_the_row_and_holds_six_keys(root, spawn):
    spawn(*python(""), cwd=expired_task(root / "served"))
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.press("p")
        await ui.until(lambda: "space Mark" in ui.footer())
        await ui.press("end")
        await ui.until(lambda: "space Mark" not in ui.footer() and "? Help" in ui.footer())
        for _ in Pane:
            await ui.press("tab")
            assert 2 < len(ui.app.dashboard.hints()) <= 6


async def test_no_key_silently_changes_pane(root):
    async with dashboard(root, size=(80, 24)) as ui:
        for key in ("x", "space", "a", "m", "d", "g"):
            await ui.press(key, "escape")
            assert ui.app.dashboard.pane is Pane.TASKS, key


async def test_the_filter_takes_every_character(root):
    typed = "web/.cl?+ 1q"
    async with dashboard(root) as ui:
        await ui.press("slash", *typed, "enter")
        assert ui.app.dashboard.table.filter_text == typed


async def test_a_report_groups_log_files(root, home):
    layout(home / ".claude/debug", [f"{number}.txt" for number in range(50)])
    async with dashboard() as ui:
        assert len((await ui.confirm()).results) == 50
        await ui.until("debug/… (50 ×")
        assert ".txt" not in ui.text()


@pytest.mark.parametrize("key", ["question_mark", "d", "n"])
async def test_a_closed_dialog_is_freed(root, key):
    async with dashboard(root, size=(80, 24)) as ui:
        closed = []
        for _ in range(3):
            await ui.press(key)
            screen = ui.app.screen
            closed.append(
                [weakref.ref(part) for part in (screen, *(w._styles_cache for w in screen.query("*")))]
            )
            await ui.press("escape")
        del screen
        await ui.press("2", "3")
        gc.collect()
        assert [reference() for reference in closed[0] if reference()] == []


@pytest.mark.parametrize("steps", [("_show_tabs", "action_quit"), ("action_quit", "_show_tabs")])
async def test_quitting_while_the_tabs_are_built_is_no_fault(root, steps):
    async with dashboard(root) as ui:
        for step in ("action_zoom", *steps):
            getattr(ui.app.dashboard, step)()
    assert ui.app.fault is None


async def test_a_click_on_the_footer_presses_the_key(root, monkeypatch):
    # Other keys come and go with this machine's disk, and would move it from under the click.
    monkeypatch.setattr(
        keys, "for_footer", lambda cursor, wide: [keys.ACTIONS["preview"], keys.ACTIONS["help"]]
    )
    async with dashboard(root, size=(80, 24)) as ui:
        await ui.until("? Help")
        await ui.pilot.click(offset=(ui.footer().index("Help"), 23))
        await ui.until("or the guard, if it is on")


async def test_a_row_says_what_it_frees_and_the_confirmation_says_why(root, tmp_path):
    os.link(write(tmp_path / "cache/blob", 8 * MB), expired_task(root / "linked") / "node_modules/blob")
    age(root / "linked")
    async with dashboard(root) as ui:
        await ui.go_to(root / "linked/node_modules")
        await ui.until(lambda: "FREES" in ui.text() and "alone; hard links" in ui.text())
        await ui.press("d")
        await ui.until("8 MB stays, held by hard links")


async def test_what_has_no_way_back_is_confirmed_first(tmp_path):
    installed(layout(tmp_path / "root/app", ["package.json", "package-lock.json"]), {"a.js": 5 * MB})
    layout(tmp_path / "logs", ["old.log"], days=90)
    configure(tasks=tmp_path / "root", logs=tmp_path / "logs")
    async with dashboard() as ui:
        await ui.press("d")
        await ui.until("npm ci")
        dialog = ui.text().partition("Each item is checked")[2]
        said = [dialog.index(phrase) for phrase in ("for good", "old.log", "way back: ")]
        assert said == sorted(said)


async def test_when_green_is_out_of_reach_it_says_what_is_in_the_way(root, spawn):
    configure(LOW)
    spawn(*python(""), cwd=layout(root / "served", {"builds/x": 30 * MB}))
    async with dashboard(root, size=(124, 36)) as ui:
        await ui.press("g")
        await ui.until("cannot reach green")
        await ui.press("g")
        await ui.until("In the way")
        assert all(
            phrase in ui.text() for phrase in ("short of green", "served/builds", "has ended", "the map (v)")
        )
        await ui.press("enter")
        await ui.until("Delete 1 item for good?")


async def test_the_causes_the_map_and_the_chart_each_have_a_key(root):
    async with dashboard(root, size=(80, 24)) as ui:
        for key, title in (("c", "Explorer"), ("f", "Free space"), ("o", "Explorer"), ("v", "Explorer")):
            await ui.press("escape", key)
            await ui.until(f"─ {title} ")
        await ui.press("d")
        await ui.until("Delete 1 item for good?")


@pytest.mark.parametrize("saves", [True, False])
async def test_big_ignored_files_are_saved_unless_the_person_types_otherwise(root, tmp_path, saves):
    main = repository(tmp_path / "main", **{".gitignore": "videos\n.env\n"})
    tree = layout(worktree(main, root / "tree"), {"videos/run.webm": 12 * MB, ".env": "A=1"})
    async with dashboard(root) as ui:
        await ui.go_to(tree)
        await ui.press("space", "d")
        await ui.until("12 MB is not proven to come back")
        if saves:
            await ui.agree()
        else:
            await ui.pilot.click("#instead")
            await ui.until("are not saved, and have no way back")
            await ui.press(*"yes", "enter")
        await ui.until("saved to shelf")
    assert not tree.exists() and hygiene("restore", tree, "--yes").returncode == 0
    assert ((tree / ".env").read_text(), (tree / "videos/run.webm").exists()) == ("A=1", saves)
