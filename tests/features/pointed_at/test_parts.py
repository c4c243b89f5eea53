"""A folder that holds what must stay loses the rest, and a model goes whole."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from helpers import (
    MB,
    SESSION,
    age,
    as_json,
    configure,
    du,
    fill,
    git,
    installed,
    layout,
    mount,
    open_context,
    python,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.actions.delete import _PartCheck
from hygiene_tui.core.objection import Code
from hygiene_tui.features.pointed_at import offers
from hygiene_tui.features.pointed_at.offers import carry_out, outcome, preview, preview_all

HOLD = "file = open(sys.argv[1])"


@pytest.fixture
def context():
    with closing(open_context()) as opened:
        yield opened


@pytest.fixture
def build(home):
    """An ignored folder with a tracked file, in a worktree."""
    main = repository(home / "code/web", **{".gitignore": "build/*\n!.gitkeep\n", "build/.gitkeep": ""})
    tree = worktree(main, home / "code/fix")
    return layout(tree / "build", {"out/app.bin": 3 * MB, "out/report.txt": "passed", "big.o": 2 * MB})


def files_in(top):
    found = (path for path in top.rglob("*") if path.is_symlink() or not path.is_dir())
    return {str(path.relative_to(top)) for path in found}


def staying(offer):
    return {os.path.relpath(path, offer.path): why for path, why in offer.stays}


def delete(context, path):
    offer = preview(context, str(age(path)))
    (result,) = carry_out(context, offer).results
    assert result.outcome == "deleted", result.detail
    return offer


@pytest.mark.parametrize("by_project", [False, True])
def test_a_tracked_file_stays_and_what_was_saved_comes_back_beside_it(context, build, spawn, by_project):
    spawn(*python(""), cwd=build.parent)
    offer = preview(context, str(build))
    assert staying(offer) == {".gitkeep": "git tracks it"}
    assert (offer.frees // MB, offer.lost // MB) == (5, 5)
    assert [objection.code for objection in offer.item.objections] == [Code.NO_WAY_BACK]
    said = outcome(carry_out(context, offer))
    assert said.startswith("Deleted from") and "left .gitkeep" in said
    assert (os.listdir(build), git(build.parent, "status", "--porcelain")) == ([".gitkeep"], "")
    (logged,) = as_json("log")["purges"][0]["items"]
    assert (logged["path"], logged["outcome"]) == (str(build), "deleted")
    assert as_json("restore", build.parent if by_project else build, "--yes")["applied"]
    assert files_in(build) == {".gitkeep", "out/report.txt"}


def test_each_kind_of_thing_that_must_stay_is_named_and_is_untouched(build, spawn):
    configure(f'protect = ["{build}/out/*.keep"]')
    repository(build / "deps/lib")
    with closing(sqlite3.connect(build / ".coverage")) as database:
        database.execute("create table t (c)")
    kept = (
        ".coverage-journal",
        "out/a.keep",
        "marked/.hygiene-keep",
        "marked/a",
        "pg/PG_VERSION",
        "pg/base/1",
    )
    kept += ("level/CURRENT", "level/000003.log", "level/LOG", "out/server.log", "index/node.lock", "index/a")
    kept += ("env/pyvenv.cfg", "env/lib/a.so", "env/lib/lazy.py", "cwd/a", "old/.hg/store")
    layout(build, dict.fromkeys((*kept, "deps/lib.tar"), "x"))
    for name in ("out/server.log", "index/node.lock", "env/lib/a.so"):
        spawn(*python(HOLD, build / name))
    spawn(*python(""), cwd=build / "cwd")
    before = files_in(build)
    with closing(open_context()) as context:
        offer = delete(context, build)
    expected = {
        ".coverage": "database",
        ".coverage-journal": "database",
        ".gitkeep": "tracks",
        "cwd": "the working folder of",
        "deps/lib": "repository",
        "env": "lib/a.so is open in",
        "index": "node.lock is open in",
        "level": "data folder",
        "marked": ".hygiene-keep",
        "old": "repository",
        "out/a.keep": "protected",
        "out/server.log": "open in",
        "pg": "data folder",
    }
    assert list(staying(offer)) == list(expected)
    assert all(expected[name] in why for name, why in staying(offer).items())
    assert offer.item.has_objection(Code.IN_USE) and not offer.refusal
    assert before - files_in(build) == {"out/app.bin", "out/report.txt", "big.o", "deps/lib.tar"}
    assert as_json("restore", build, "--yes")["applied"]
    assert before - files_in(build) == {"out/app.bin", "big.o"}


@pytest.mark.parametrize("held", ["node.lock", "lib/a.so", "member/wal/0-0.wal"])
def test_an_environment_or_a_servers_folder_in_use_is_refused_whole(context, home, spawn, held):
    folder = layout(home / "it", {held: "x", "pyvenv.cfg" if "lib" in held else "data": "x", "rest": MB})
    process = spawn(*python(HOLD, folder / held))
    offer = preview(context, str(folder))
    assert f"{held} is open in" in offer.refusal and f"{process.pid}; stop that process" in offer.refusal
    assert (carry_out(context, offer).results[0].outcome, len(files_in(folder))) == ("skipped", 3)


def test_a_script_that_runs_through_a_link_or_is_gone_keeps_only_what_it_needs(context, build, spawn):
    for name in ("v1/run.sh", "old/run.sh"):
        write(build / name, "echo ready; read line")
    (build / "now").symlink_to("v1")
    spawn("sh", build / "now/run.sh"), spawn("sh", build / "old/run.sh")
    shutil.rmtree(build / "old")
    delete(context, build)
    assert files_in(build) == {".gitkeep", "now", "v1/run.sh"}


def test_untracked_work_beside_tracked_files_is_named(context, home):
    repo = repository(home / "app", **{"src/a.py": "a"})
    layout(repo / "src", {"new.py": "b"})
    warnings = " ".join(preview(context, f"{repo}/src").warnings)
    assert "git does not ignore new.py" in warnings and "sources: new.py" in warnings
    assert "a.py" not in warnings


def test_an_install_keeps_its_proof_and_its_edit(context, home):
    modules = installed(home / "app", {"index.js": "x", "big.js": 3 * MB})
    write(modules / "pkg/index.js", "fixed"), write(modules / ".cache/state.db")
    assert delete(context, modules).lost == 0
    assert files_in(modules) == {".cache/state.db"}
    assert as_json("restore", modules, "--yes")["applied"]
    assert (modules / "pkg/index.js").read_text() == "fixed"


def test_thousands_of_parts_share_one_record_and_one_shelf(context, build):
    layout(build, {f"case-{number}/{name}": "x" for number in range(1000) for name in "ab"})
    layout(build, {f"many/{number}": "x" for number in range(400)})
    delete(context, build)
    assert os.listdir(build) == [".gitkeep"] and not context.journal.unfinished_removals()
    assert len(as_json("shelve", "--list")["shelves"]) == 1
    assert os.path.getsize(context.journal.path) < 10_000


def test_what_the_question_left_stays_and_so_does_what_was_tracked_since(context, build, spawn):
    reader = spawn(*python(HOLD, build / "big.o"))
    offer = preview(context, str(build))
    reader.kill(), reader.wait()
    git(build, "add", "-f", "out/app.bin")
    assert carry_out(context, offer).results[0].outcome == "deleted"
    assert files_in(build) == {".gitkeep", "big.o", "out/app.bin"}


@pytest.mark.parametrize("change", ["written", "opened", "marked"])
def test_a_part_that_changes_at_the_last_moment_stays(context, build, spawn, monkeypatch, change):
    offer, real_check = preview(context, str(build)), _PartCheck.objection

    def meddling(check, part):
        if part.endswith("/out") and change == "opened":
            spawn(*python(HOLD, build / "out/app.bin"))
        elif part.endswith("/out"):
            write(build / ("out/report.txt" if change == "written" else ".hygiene-keep"))
        return real_check(check, part)

    monkeypatch.setattr(_PartCheck, "objection", meddling)
    monkeypatch.setattr("hygiene_tui.actions.delete._USES_SERVE_FOR", 0)
    (result,) = carry_out(context, offer).results
    assert result.outcome == "failed" and "the rest went, but not out" in result.detail
    assert files_in(build) - {".hygiene-keep"} == {".gitkeep", "out/app.bin", "out/report.txt"}


def test_no_link_is_left_dangling(context, build):
    tree = build.parent
    layout(build, {"v1/tool": "x", "v1/other": "x", "flags.json": "x"})
    links = {"build/now": "v1", "build/tool": "now/tool", "flags": "build/flags.json", "latest": "build/out"}
    for name, target in (links | {"output": "build"}).items():
        (tree / name).symlink_to(target)
    git(tree, "add", "-f", "build/tool", "flags")
    assert delete(context, build).item.members == (f"{tree}/latest",)
    assert files_in(build) == {".gitkeep", "tool", "now", "v1/tool", "v1/other", "flags.json"}
    assert all((tree / name).exists() for name in files_in(tree))


def test_a_link_to_a_whole_folder_goes_with_it_or_keeps_it_empty(context, home):
    repo = repository(home / "app")
    for name in ("loose", "tracked"):
        (repo / f"to-{name}").symlink_to(layout(repo / name, {"a.bin": "x"}))
    git(repo, "add", "to-tracked")
    assert not delete(context, repo / "loose").item.has_objection(Code.LINKED_TO)
    delete(context, repo / "tracked")
    assert not os.path.lexists(repo / "to-loose") and os.listdir(repo / "to-tracked") == []


@pytest.mark.mounts
def test_a_mount_stays(context, build):
    write(small_disk(build / "out/disk") / "data")
    (build / "bound").mkdir()
    mount("--bind", write(build.parent / "shared/data").parent, build / "bound")
    assert staying(delete(context, build))["out/disk"] == "it is a mount point"
    assert files_in(build) == {".gitkeep", "out/disk/data", "bound/data"}


@pytest.mark.mounts
def test_making_room_for_the_shelf_takes_nothing_that_stays(tmp_path, monkeypatch, spawn):
    disk = small_disk(tmp_path / "disk", "48m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    kept = {"a/app.db": "x", "a/held": "x", "marked/.hygiene-keep": "", "marked/a": "x"}
    shots = {f"{number}.png": os.urandom(900_000) for number in range(30)}
    folder = layout(disk / "work/shots", kept | shots | {"a/big": 5 * MB})
    spawn(*python(HOLD, folder / "a/held"))
    fill(disk)
    with closing(open_context()) as context:
        delete(context, folder)
        assert context.past_purges()[0].results[0].shelf_size // MB == 9
    assert files_in(folder) == set(kept)


def download(cache, name):
    model = layout(cache / name, {"blobs/ab12": 3 * MB, "blobs/cd34": "{}", "refs/main": "c0ffee"})
    (model / "snapshots/c0ffee").mkdir(parents=True)
    (model / "snapshots/c0ffee/model.safetensors").symlink_to("../../blobs/ab12")
    (model / "snapshots/c0ffee/config.json").symlink_to("../../blobs/cd34")
    return age(model)


@pytest.mark.parametrize("name", ["models--org--name", "datasets--name"])
@pytest.mark.parametrize(
    "inside", ["blobs/ab12", "blobs", "snapshots/c0ffee", "snapshots/c0ffee/config.json"]
)
def test_a_model_goes_whole(context, home, name, inside):
    model, other = download(home / "work/hub", name), download(home / "work/hub", "models--org--other")
    offer = preview(context, str(model / inside))
    assert (offer.path, offer.frees // MB, offer.lost) == (str(model), 3, 0)
    assert "only goes whole" in offers.scope(offer) and offer.item.objections[0].code is Code.MAY_NOT_RETURN
    assert carry_out(context, offer).results[0].outcome == "deleted"
    assert os.listdir(home / "work/hub") == [other.name]


def test_a_model_in_use_stays_whole(context, home, spawn):
    model = download(hub := home / "work/hub", "models--org--name")
    download(hub, "models--org--other")
    before, loader = files_in(model), spawn(*python(HOLD, model / "blobs/cd34"))
    assert f"pid {loader.pid}" in preview(context, f"{model}/blobs/ab12").refusal
    delete(context, hub)
    assert (os.listdir(hub), files_in(model)) == ([model.name], before)
    shared = preview(context, str(write(hub / "blobs/ab/ab12")))
    assert shared.item.first_keep.code is Code.LINKED_TO
    assert Code.LINKED_TO.remedy not in shared.refusal  # that would be every model


def test_uncommitted_files_beside_ignored_bulk_stay(context, home):
    main = repository(home / "code/web", **{".gitignore": "out\n", "api/app.py": "tracked"})
    package = layout(main / "api", {"new/notebook.ipynb": 2 * MB, "schema.sql": "new", "out/big.o": 30 * MB})
    delete(context, package)
    assert files_in(package) == {"app.py", "new/notebook.ipynb", "schema.sql"}


def test_a_worktree_inside_a_bare_repository_is_no_part_of_its_store(context, home):
    git(
        home,
        "clone",
        "--bare",
        repository(home / "web", **{".gitignore": "out\n"}),
        store := home / "web.git",
    )
    output = layout(worktree(store, store / "fix") / "out", {"big.o": 3 * MB})
    delete(context, output)
    assert not output.exists() and preview(context, f"{store}/objects/pack").refusal


def test_a_marked_link_that_goes_with_its_file_is_not_said_to_stay(context, home):
    file, link = write(home / "data/run-1.bin", MB), home / "data/latest"
    link.symlink_to(file.name)
    (offer,) = preview_all(context, [str(file), str(link)])
    assert offer.item.members == (str(link),)


def test_the_folders_that_stay_are_not_counted_as_freed(context, home):
    main = repository(home / "code/web", **{f"src/{number}/a.py": "x" for number in range(100)})
    before = du(layout(main / "src", {"build.log": 2 * MB}))
    offer = preview(context, f"{main}/src")
    carry_out(context, offer)
    assert offer.item.size == before - du(main / "src")


def test_a_transcript_is_named_as_one_and_stays_while_its_session_lives(context, home, spawn):
    transcript = str(write(home / f".claude/projects/-x/{SESSION}.jsonl", "{}\n"))
    offer = preview(context, transcript)
    assert offer.item.has_objection(Code.EVIDENCE) and not offer.refusal
    pid = spawn(*python("")).pid
    write(home / f".claude/sessions/{pid}.json", json.dumps({"pid": pid, "sessionId": SESSION}))
    assert f"pid {pid}" in preview(context, transcript).refusal
