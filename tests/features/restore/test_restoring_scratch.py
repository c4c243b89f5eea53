"""Scratch: its unproven files are saved, put back, and laid over a rebuild."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import pytest
from savings import purge_saving

from driver import dashboard
from helpers import (
    HYGIENE,
    MIB,
    as_json,
    fill,
    git,
    hygiene,
    items,
    layout,
    open_context,
    python,
    small_disk,
    write,
)
from hygiene_tui.actions.records import without_secrets
from hygiene_tui.actions.shelving import save, saver
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.steps import RunTool
from hygiene_tui.kinds.files import Files

SAVED = ("pkg/index.js", "pkg/notes", ".record")
# As `uv venv` does, it refuses a folder that exists. As pnpm does, it links from a store.
INSTALL = """set -e; mkdir node_modules node_modules/pkg; ln ../store node_modules/pkg/index.js
echo other >node_modules/pkg/other.js; test ! -e broken || { echo starting >&2; echo no network >&2; exit 3; }
echo new >node_modules/.record"""


def installed(root, **more):
    files = {"pkg/index.js": "patched", "pkg/other.js": "other\n", "pkg/notes/a": "mine", ".record": "old"}
    write(root / "store", "pristine")
    task = {f"node_modules/{name}": content for name, content in (files | more).items()}
    return layout(root / "task", task | {"package.json": "{}", "install.sh": INSTALL}) / "node_modules"


def remove(modules, paths=SAVED, command=("sh", "install.sh")):
    task = modules.parent
    recipe = Recipe(str(modules), str(task), (command,), (".record",), (f"{task}/install.sh",))
    return purge_saving(task.parent, modules, paths, ["."], recipes=(recipe,))


@pytest.fixture
def gone(tmp_path):
    modules = installed(tmp_path / "ro\xa0ot")
    result = remove(modules)
    assert (result.outcome, modules.exists()) == ("deleted", False), result.detail
    return modules


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def is_tidy(modules):
    return not list(modules.parent.glob(".*"))


REBUILT = {"pkg/index.js": "patched", "pkg/other.js": "other\n", "pkg/notes/a": "mine", ".record": "new\n"}


def test_the_saved_files_come_back_and_the_printed_command_brings_the_rest(gone):
    said = hygiene("restore", gone, "--yes").stdout
    assert files_in(gone) == {"pkg/index.js": "patched", "pkg/notes/a": "mine"}
    assert "still missing" in said
    command = said.split("`")[1].replace("hygiene", f"{sys.executable} -m hygiene_tui", 1)
    subprocess.run(["bash", "-c", f"{command} --yes"], check=True)
    assert (files_in(gone), is_tidy(gone)) == (REBUILT, True)


def test_a_rebuild_is_shown_first_and_changes_nothing_in_the_store(gone):
    assert "sh install.sh" in hygiene("restore", gone, "--rebuild").stdout and not gone.exists()
    assert as_json("restore", gone, "--rebuild", "--yes")["applied"]
    assert files_in(gone) == REBUILT
    assert (gone.parent.parent / "store").read_text() == "pristine"


def test_what_a_person_wrote_between_restore_and_rebuild_stays(gone):
    hygiene("restore", gone, "--yes")
    theirs = {"pkg/index.js": "patched again", "pkg/other.js": "also", "new/file": "new"}
    for name, content in theirs.items():
        write(gone / name, content)
    assert hygiene("restore", gone, "--rebuild", "--yes").returncode == 0
    assert files_in(gone) == REBUILT | theirs


@pytest.mark.parametrize("flags", [(), ("--rebuild",)])
def test_restoring_onto_a_persons_own_rebuild_destroys_nothing(gone, flags):
    subprocess.run(["sh", "install.sh"], cwd=gone.parent, check=True)
    newer = write(gone / "pkg/notes/a", "newer")
    os.utime(newer, (time.time() + 5,) * 2)
    done = hygiene("restore", gone, "--yes", *flags)
    displaced = {} if flags else {"pkg/index.js.before-restore": "pristine"}
    assert files_in(gone) == REBUILT | {"pkg/notes/a": "newer"} | displaced
    assert (done.returncode, "something newer is at pkg/notes/a" in done.stdout) == (0, True)


def test_nothing_is_written_through_a_link(gone, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    gone.mkdir()
    (gone / "pkg").symlink_to(elsewhere)
    assert "pkg" in hygiene("restore", gone, "--yes").stdout
    shutil.rmtree(gone)
    gone.symlink_to(elsewhere)
    assert [hygiene("restore", gone, "--yes", *flag).returncode for flag in ((), ("--rebuild",))] == [1, 1]
    assert not list(elsewhere.iterdir())


def test_a_failing_recipe_exits_1_with_its_error_and_loses_nothing(gone):
    write(gone / "theirs", "kept")
    broken = write(gone.parent / "broken")
    done = hygiene("restore", gone, "--rebuild", "--yes")
    assert (done.returncode, done.stderr.count("\n"), "no network" in done.stderr) == (1, 1, True)
    assert (files_in(gone)["theirs"], files_in(gone)["pkg/index.js"], is_tidy(gone)) == (
        "kept",
        "patched",
        True,
    )
    broken.unlink()
    assert hygiene("restore", gone, "--rebuild", "--yes").returncode == 0
    assert files_in(gone) == REBUILT | {"theirs": "kept"}


def test_restore_says_what_was_not_saved_and_not_checked(tmp_path):
    modules = installed(tmp_path / "root")
    purge_saving(tmp_path / "root", modules, SAVED, ["."], lost=2_000_000, unchecked=5_000_000)
    notes = as_json("restore", modules, "--yes")["notes"]
    assert f"2 MB of {modules} was not saved" in notes
    assert f"5 MB of packages in {modules} was not checked for edits" in notes


def test_an_input_that_is_gone_is_named(gone):
    (gone.parent / "install.sh").unlink()
    assert "install.sh is gone" in hygiene("restore", gone, "--rebuild").stdout
    assert "install.sh is gone" in hygiene("restore", gone, "--rebuild", "--yes").stdout


def test_with_nothing_to_save_the_journal_alone_has_the_recipe_without_its_login(tmp_path, home):
    modules = installed(tmp_path / "root")
    assert not remove(modules, (), ("sh", "install.sh", "git+https://op:hunter2@example.invalid/x")).shelf
    assert "hunter2" not in (home / ".local/state/hygiene/journal.jsonl").read_text()
    assert hygiene("restore", modules, "--rebuild", "--yes").returncode == 0
    assert files_in(modules)["pkg/index.js"] == "pristine"


@pytest.mark.parametrize(
    ("word", "stored"),
    [
        ("x @ https://op:pw@host/x.whl?token=t#sha256=0", "x @ https://host/x.whl#sha256=0"),
        ("--index-url=https://t0ken@host/simple", "--index-url=https://host/simple"),
        ("https://${USER}:pw@host/?key=${KEY}&b=1", "https://host/"),
        ("https://${USER}:${TOKEN}@host/?key=${KEY}", None),
        ("git+ssh://git@host/x@0123", None),
        ("https://host/@team/x/-/x-1.tgz", None),
        ("-DSENTRY_KEY:STRING=a b", "-DSENTRY_KEY:STRING=<hidden>"),
        ("-Dc_args=-O2 -DPASSWORD=x", "-Dc_args=-O2 -DPASSWORD=<hidden>"),
        ("-DUSE_TOKENIZER:BOOL=ON", None),
        ("tiktoken==0.7", None),
        ("--index=own=https://op:pw@host/simple/", "--index=own=https://host/simple/"),
        ("--find-links=file:///srv/wheels", None),
    ],
)
def test_what_is_stored_of_a_command(word, stored):
    assert without_secrets(word) == (stored or word)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recipe_and_the_folder_is_as_after_a_plain_restore(gone, number):
    write(gone / "theirs", "kept")
    os.mkfifo(alive := gone.parent.parent / "alive")
    write(
        gone.parent / "install.sh", "mkdir node_modules; touch node_modules/half; sleep 100 >../alive & wait"
    )
    command = [*HYGIENE, "restore", gone, "--rebuild", "--yes"]
    heeding = partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=heeding) as restore, alive.open() as pipe:
        restore.send_signal(number)
        assert (pipe.read(), restore.wait()) == ("", 1)
    assert files_in(gone) == {"theirs": "kept", "pkg/index.js": "patched", "pkg/notes/a": "mine"}
    assert is_tidy(gone)


def test_a_folder_brings_back_all_that_went_from_below_it_and_goes_on_past_a_failure(tmp_path):
    folders = [installed(tmp_path / "root" / name) for name in "abc"]
    for modules in folders:
        remove(modules)
    broken = write(folders[0].parent / "broken")
    done = hygiene("restore", tmp_path / "root", "--rebuild", "--yes")
    assert (done.returncode, "Step 3 of 3: c/task/node_modules" in done.stdout) == (1, True)
    assert [files_in(modules) == REBUILT for modules in folders] == [False, True, True]
    broken.unlink()
    result = as_json("restore", tmp_path / "root", "--rebuild", "--yes")
    assert ([item["path"] for item in result["below"]], files_in(folders[0])) == ([str(folders[0])], REBUILT)
    assert "nothing that went" in hygiene("restore", tmp_path / "root").stderr


def test_a_saved_file_never_replaces_one_of_a_new_build(tmp_path):
    output = (
        layout(tmp_path / "root/task", {"package.json": "{}", ".next/BUILD_ID": "old", ".next/notes": "mine"})
        / ".next"
    )
    build = ("sh", "-c", "rm -rf .next; mkdir .next; printf new >.next/BUILD_ID")
    recipe = Recipe(str(output), str(output.parent), (build,))
    purge_saving(tmp_path / "root", output, ["BUILD_ID", "notes"], ["."], recipes=(recipe,))
    assert "BUILD_ID anew" in hygiene("restore", output, "--rebuild", "--yes").stdout
    assert files_in(output) == {"BUILD_ID": "new", "notes": "mine"}
    assert files_in(output.parent / ".hygiene-saved/.next.saved") == {"BUILD_ID": "old"}


async def test_the_dashboard_shows_each_step_of_a_project_and_can_stop_it(gone):
    other = installed(gone.parent / "more")
    remove(other)
    write(gone.parent / "install.sh", "sleep 100")
    git(gone.parent, "init")
    async with dashboard(gone.parent.parent, size=(80, 24)) as ui:
        await ui.press("R")
        await ui.until("a Its project")
        await ui.press("a")
        await ui.until("Without rebuilding")
        await ui.agree()
        await ui.until(lambda: "Step 1 of 2" in ui.text() and "$ sh install.sh" in ui.text())
        await ui.press("escape")
        await ui.until("What came back")
    assert (files_in(gone)["pkg/index.js"], other.exists()) == ("patched", False)


def test_a_shelf_outlives_the_journal_with_its_recipe(gone, home):
    (home / ".local/state/hygiene/journal.jsonl").unlink()
    hygiene("restore", gone, "--rebuild", "--yes")
    assert files_in(gone) == REBUILT


@pytest.mark.parametrize("file", ["shelf.json", "contents.json.gz", "files.tar.gz"])
@pytest.mark.parametrize("flags", [(), ("--rebuild",)])
def test_an_unreadable_shelf_is_refused(gone, home, file, flags):
    (damaged,) = home.glob(f".local/state/hygiene/shelves/*/{file}")
    os.truncate(damaged, 30)
    done = hygiene("restore", gone, "--yes", *flags)
    assert (done.returncode, gone.exists(), is_tidy(gone)) == (1, False, True)


def test_the_last_removal_wins_whatever_the_clock_said(tmp_path, monkeypatch):
    for version, ahead in (("first", 7200), ("second", 0)):
        modules = installed(tmp_path / "root", **{"pkg/index.js": version})
        monkeypatch.setitem(open_context.__kwdefaults__, "clock", lambda ahead=ahead: time.time() + ahead)
        remove(modules)
    assert "other removals" in hygiene("restore", modules, "--yes").stdout
    assert files_in(modules)["pkg/index.js"] == "second"


@pytest.mark.parametrize(("taken", "is_shelved"), [("pkg", True), ("pkg/other.js", False)])
def test_a_shelf_stays_if_a_tools_own_command_took_a_saved_file(tmp_path, monkeypatch, taken, is_shelved):
    modules = installed(tmp_path / "root")
    monkeypatch.setattr(Files, "steps", lambda *_: [RunTool(("rm", "-r", str(modules / taken)), {}, 60)])
    result = remove(modules)
    assert (result.outcome, bool(result.shelf)) == ("deleted", is_shelved)
    hygiene("restore", modules, "--yes")
    assert files_in(modules)["pkg/notes/a"] == "mine"


def test_one_file_is_saved_and_comes_back(tmp_path):
    archive = layout(tmp_path / "root/task", {"big.tar": 51 * MIB}) / "big.tar"
    assert purge_saving(tmp_path / "root", archive, ["."], ["."]).outcome == "deleted"
    assert hygiene("restore", archive, "--yes").returncode == 0
    assert [path.stat().st_size for path in archive.parent.iterdir()] == [51 * MIB]


KILLED_AT_EACH_CHANGE = """
import os, sys
from hygiene_tui.cli import main
left = int(sys.argv.pop(1))
def hook(event, arguments):
    global left
    if event in ("os.rename", "os.rmdir", "subprocess.Popen") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main()
"""


def test_a_rebuild_finishes_after_a_kill_at_any_point(gone):
    for point in range(50):
        write(gone / "theirs", "kept")
        command = [
            sys.executable,
            "-c",
            KILLED_AT_EACH_CHANGE,
            str(point),
            "restore",
            gone,
            "--rebuild",
            "--yes",
        ]
        status = subprocess.run(command, capture_output=True).returncode
        assert hygiene("restore", gone, "--rebuild", "--yes").returncode == 0
        assert (files_in(gone), is_tidy(gone)) == (REBUILT | {"theirs": "kept"}, True), point
        shutil.rmtree(gone)
        if status != -9:
            break
    assert status == 0 and point > 5


@pytest.mark.parametrize("change", ["added", "edited", "opened"])
def test_after_a_slow_save_any_disturbance_keeps_the_item(tmp_path, monkeypatch, spawn, change):
    modules, real = installed(tmp_path / "root"), save.save

    def slowly(*arguments):
        time.sleep(0.05)  # file times come from a coarse clock
        if change == "opened":
            spawn(*python(""), cwd=modules)
        else:
            write(modules / ("pkg/late" if change == "added" else "pkg/other.js"), "late")
        return real(*arguments)

    monkeypatch.setattr(saver, "QUICK", 0)
    monkeypatch.setattr(save, "save", slowly)
    result = remove(modules)
    assert (result.outcome, result.shelf, modules.exists()) == ("skipped", "", True)
    assert as_json("shelve", "--list")["shelves"] == []


def test_the_report_says_what_the_shelves_took(gone):
    (entry,) = as_json("log")["purges"]
    assert "was saved on 1 shelf" in entry["notes"][0] and entry["items"][0]["shelf_bytes"] > 0


@pytest.mark.parametrize("rebuild", [True, False])
async def test_the_dashboard_shows_the_recipe_and_offers_both(gone, rebuild):
    async with dashboard(gone.parent.parent, size=(80, 24)) as ui:
        await ui.press("R")
        await ui.until("D Drop the shelf")
        await ui.press("enter")
        await ui.until(lambda: "install.sh" in ui.text() and "Without rebuilding" in ui.text())
        await (ui.agree() if rebuild else ui.press("right", "enter"))
        await ui.until("its shelf stays")
    assert (files_in(gone)["pkg/index.js"], (gone / "pkg/other.js").exists()) == ("patched", rebuild)


def on_a_full_disk(tmp_path, monkeypatch, proven, unproven):
    disk = small_disk(tmp_path / "disk", "32m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    data = random.Random(0).randbytes(unproven)
    modules = installed(disk / "root", **{"pkg/deep/big.js": proven, "pkg/notes/data": data})
    fill(disk)
    return modules, data


@pytest.mark.mounts
def test_on_a_full_disk_the_proven_files_make_room_for_the_shelf(tmp_path, monkeypatch):
    modules, data = on_a_full_disk(tmp_path, monkeypatch, 12 * MIB, 3 * MIB)
    result = remove(modules)
    assert (result.outcome, modules.exists()) == ("deleted", False), result.detail
    hygiene("restore", modules, "--yes")
    assert (modules / "pkg/notes/data").read_bytes() == data


@pytest.mark.mounts
def test_what_cannot_be_made_to_fit_stays_whole_and_is_no_leftover(tmp_path, monkeypatch):
    modules, data = on_a_full_disk(tmp_path, monkeypatch, MIB, 5 * MIB)
    newest = items(modules.parent.parent)[modules].newest
    result = remove(modules)
    assert result.outcome == "failed"
    assert ((modules / "pkg/notes/data").read_bytes(), (modules / "pkg/deep").exists()) == (data, True)
    assert items(modules.parent.parent)[modules].newest == pytest.approx(newest, abs=0.01)
    with closing(open_context()) as context:
        assert context.journal.unfinished_removals() == ()


@pytest.mark.mounts
def test_after_a_kill_while_making_room_no_purge_takes_the_unsaved_files(tmp_path, monkeypatch):
    modules, data = on_a_full_disk(tmp_path, monkeypatch, 12 * MIB, 3 * MIB)
    real = saver.remove_all_but
    if not (child := os.fork()):
        try:
            monkeypatch.setattr(saver, "remove_all_but", lambda *all_: real(*all_) or os.kill(os.getpid(), 9))
            remove(modules)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -9
    assert [item.rule for item in items(modules.parent.parent).values()] == ["node_modules"]
    assert ((modules / "pkg/notes/data").read_bytes(), (modules / "pkg/deep").exists()) == (data, False)
