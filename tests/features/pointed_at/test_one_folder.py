"""Deleting a folder that a person points at."""

import os
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from helpers import (
    DAY,
    MB,
    age,
    as_json,
    configure,
    eventually,
    fill,
    git,
    installed,
    layout,
    open_context,
    purge,
    python,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.features.pointed_at.offers import carry_out, consequence, listing, preview
from hygiene_tui.system.places import is_system_folder
from hygiene_tui.system.processes.writers import NOT_WRITTEN, writing_to

LOOP = "while :; do n=$((n+1)); head -c 200000 /dev/zero > test-results/$n; sleep 0.2; done"


@pytest.fixture
def context():
    with closing(open_context()) as opened:
        yield opened


@pytest.fixture
def tree(home):
    main = repository(home / "code/web", **{".gitignore": "test-results\n", "src/a.js": "a"})
    write((tree := worktree(main, home / "code/fix")) / "test-results/one/trace.zip", 2 * MB)
    return tree


def codes(offer):
    return [objection.code for objection in offer.item.objections]


def test_an_ignored_folder_of_a_live_worktree_goes_and_is_journalled(context, tree, spawn):
    spawn(*python(""), cwd=tree)
    offer = preview(context, str(tree / "test-results"))
    assert [part.path for part in listing(offer)] == [f"{tree}/test-results/one"]
    assert (offer.refusal, codes(offer)) == ("", [Code.NO_WAY_BACK])
    assert carry_out(context, offer).results[0].outcome == "deleted"
    assert sorted(child.name for child in tree.iterdir()) == [".git", ".gitignore", "app.js", "src"]
    assert as_json("log")["purges"][0]["act"] == "folder"


def test_it_stays_until_its_loop_has_stopped(context, tree, spawn):
    loop = spawn("sh", "-c", LOOP, cwd=tree, ready=False)
    eventually(
        lambda: f"pid {loop.pid}, is still writing" in preview(context, f"{tree}/test-results").refusal
    )
    loop.kill()
    eventually(lambda: not preview(context, f"{tree}/test-results").refusal)


def test_what_must_stay_is_refused_with_the_reason(home, tree, tmp_path, spawn):
    configure(tasks=write(home / "out/tasks/a/x").parents[1])
    repository(home / "holder/deep/repo")
    git(home, "init", "--bare", home / "remotes/a.git")
    write(home / "data/pg/PG_VERSION"), write(home / "data/pg/base/1/16384"), write(home / ".ssh/id_rsa")
    write(home / "marked/deep/.hygiene-keep"), (home / "state").mkdir()
    with closing(sqlite3.connect(home / "state/blob")) as database:
        database.execute("create table t (x)")
    spawn(*python("file = open(sys.argv[1])", write(home / "read/deep/file")))
    named = {home / "holder": "(deep/repo)", home / "data": "(pg)", home / "state": "(blob)"}
    reasons = {
        tree / "src": Code.TRACKED,
        tree: Code.HOLDS_REPOSITORY,
        home / "code/web/.git/objects": Code.VCS_STORE,
        home / "holder": Code.HOLDS_REPOSITORY,
        home / "remotes": Code.HOLDS_REPOSITORY,
        home / "remotes/a.git/objects": Code.VCS_STORE,
        home / "data": Code.DATABASE,
        home / "data/pg/base": Code.DATABASE,
        home / "state": Code.DATABASE,
        home / "marked": Code.PROTECTED,
        home / "read": Code.IN_USE,
        home / "out": Code.HOLDS_ROOT,
        home / "out/tasks": Code.HOLDS_ROOT,
        home / ".ssh": Code.SHARED_FOLDER,
        write(home / ".config/gh/hosts.yml").parent: Code.SHARED_FOLDER,
        write(home / ".local/share/keyrings/login").parents[1]: Code.SHARED_FOLDER,
        home: Code.SHARED_FOLDER,
        tmp_path: Code.SHARED_FOLDER,
        tmp_path / "tmp": Code.SHARED_FOLDER,
    }
    with closing(open_context()) as context:
        for path, code in reasons.items():
            offer = preview(context, str(path))
            assert offer.item.first_keep.code is code and named.get(path, "") in offer.refusal, path
            assert (carry_out(context, offer).results[0].outcome, path.exists()) == ("skipped", True)


def test_the_systems_folders_are_known_by_their_place(context):
    paths = ("/usr/share/doc", "/var/log", "/srv", "/Library/Caches", "/var/tmp/x", "/srv/out")
    assert [is_system_folder(path, context.scope.places) for path in paths] == [True] * 4 + [False] * 2


def test_a_person_is_warned_of_what_may_be_work(context, tree):
    write(tree / "feature/.env")
    offer = preview(context, str(tree / "feature"))
    assert Code.UNTRACKED in codes(offer) and ".env" in " ".join(offer.warnings)


def test_what_is_not_known_for_scratch_has_a_warning_and_odd_files_come_first(context, home):
    write(home / ".claude/projects/-x/a.jsonl")
    for name in ("thesis.tex", *(f"snapshot-{number}" for number in range(30))):
        write(home / "paper" / name, 9 if "." in name else 9000)
    offer = preview(context, f"{home}/paper")
    assert listing(offer)[0].path.endswith("thesis.tex")
    assert {Code.UNEXPLAINED, Code.AMONG_SOURCES, Code.NO_WAY_BACK} <= set(codes(offer))
    assert "look-alikes it holds thesis" in " ".join(offer.warnings)
    transcripts = preview(context, f"{home}/.claude/projects/-x")
    assert Code.EVIDENCE in codes(transcripts) and not transcripts.refusal


def test_markers_are_no_repository_and_no_database(context, tree):
    write(tree / "test-results/uv/.git", ""), write(tree / "test-results/Thumbs.db")
    assert preview(context, f"{tree}/test-results").refusal == ""


@pytest.mark.parametrize("from_afar", [False, True])
def test_the_writer_is_the_one_that_writes_now(tree, home, spawn, from_afar):
    spawn(*python("open('big', 'wb').write(bytes(10**7))"), cwd=tree)  # a server that once wrote much
    spawn("sh", "-c", "while :; do du -s test-results >/dev/null; sleep 0.1; done", cwd=tree, ready=False)
    code = (
        f"for n in range(999): open(f'{tree}/test-results/{{n}}', 'wb').write(bytes(10**5)); time.sleep(0.1)"
    )
    script = write(home / "fill.py", f"import time\n{code}")
    writer = spawn(sys.executable, script, cwd=home if from_afar else tree, ready=False)
    eventually(
        lambda: [writer.pid for writer in writing_to(f"{tree}/test-results", MB, 0).writers] == [writer.pid]
    )
    writer.kill()
    writer.wait()
    assert writing_to(f"{tree}/test-results", MB, 0) == NOT_WRITTEN


@pytest.mark.parametrize("new", ["two/trace.zip", "one/.hygiene-keep", "app.sqlite"])
def test_a_change_after_the_preview_skips_it(context, tree, new):
    offer = preview(context, str(tree / "test-results"))
    write(tree / "test-results" / new)
    assert carry_out(context, offer).results[0].outcome == "skipped"
    assert (tree / "test-results/one/trace.zip").exists()


def test_an_edit_and_small_files_are_saved_and_the_question_says_so(context, home):
    modules = installed(home / "app", {"index.js": "x", "big.js": 3 * MB})
    age(write(modules / "pkg/index.js", "fixed")), age(write(modules / "blob", 2 * MB))
    offer = preview(context, str(age(modules)))
    assert Code.NO_WAY_BACK not in codes(offer)
    assert "is saved for `hygiene restore`. 2 MB has no way back." in consequence([offer])
    assert carry_out(context, offer).results[0].outcome == "deleted"
    assert as_json("restore", modules, "--yes")["applied"]
    assert (modules / "pkg/index.js").read_text() == "fixed"
    assert purge(clock=lambda: time.time() + 40 * DAY) == {}  # its shelf does not expire


@pytest.mark.mounts
def test_on_a_full_disk_it_goes_and_only_as_much_evidence_as_fits_is_saved(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "48m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    folder = layout(disk / "work/shots", {f"{number}.png": os.urandom(900_000) for number in range(40)})
    fill(disk)
    with closing(open_context()) as context:
        (result,) = carry_out(context, preview(context, str(folder))).results
    assert (result.outcome, result.shelf_size // MB) == ("deleted", 9), result.detail
