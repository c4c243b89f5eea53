"""What `g` and `status` say of a cause that no key deletes. Each command that they give is run."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from helpers import (
    LOW,
    MB,
    age,
    commit,
    configure,
    du,
    free,
    git,
    hygiene,
    installed,
    measured,
    open_context,
    program,
    python,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.usage import Cause, CauseKind, Measure
from hygiene_tui.features.pointed_at.offers import preview
from hygiene_tui.features.triage import advice_text
from hygiene_tui.features.triage.advice import Advice, advise
from hygiene_tui.features.triage.git_stores import prunable_parts
from hygiene_tui.features.triage.remedies import Remedy, of_culprits
from hygiene_tui.reports import status_text

own_disk = pytest.mark.mounts(own_disk=True)
CONNECT = """
import sqlite3
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("pragma journal_mode=wal; create table if not exists logs(id integer primary key, body)")
"""


def freed_by_the_command(holding, store):
    before = du(store)
    subprocess.run(holding.command, shell=True, check=True)
    return before - du(store)


def snapshot_under(main, ref):
    git(main, "add", write(main / "data.bin", os.urandom(2 * MB)))
    git(main, "update-ref", ref, git(main, "write-tree"))
    git(main, "reset")


def advice_on_the_cause():
    configure(LOW)
    snapshot = measured()
    usage = snapshot.usage[0]
    return advise(open_context(), snapshot, usage.scan, culprit(usage, snapshot.volumes[0]))


def test_unreachable_objects_are_measured_and_the_command_frees_them(home):
    main = repository(home / "my web")
    commit(main, {"kept.bin": os.urandom(2 * MB)})
    assert prunable_parts(f"{main}/.git") == []
    git(main, "add", write(main / "dump.bin", os.urandom(3 * MB)))
    git(main, "reset")
    (found,) = prunable_parts(f"{main}/.git")
    assert freed_by_the_command(found, main / ".git") == pytest.approx(found.size, rel=0.05)
    assert "never committed" in found.loses and prunable_parts(f"{main}/.git") == []


def test_what_an_interrupted_fetch_left_is_no_history(home):
    left = write((main := repository(home / "web")) / ".git/objects/pack/tmp_pack_a1B2c3", 3 * MB)
    os.utime(left, (0, 0))
    (found,) = prunable_parts(f"{main}/.git")
    freed_by_the_command(found, main / ".git")
    assert (found.what[:10], left.exists()) == ("unfinished", False)


@pytest.mark.parametrize("prefix", ["refs/codex/turn-diffs/checkpoints/a", "refs/t3/snapshots"])
def test_checkpoint_refs_are_named_and_the_command_spares_every_other_ref(home, prefix):
    main = repository(home / "web")
    for ref in (f"{prefix}/1", f"{prefix}/2", "refs/jj/keep/1", "refs/hygiene/checkpoint-fix"):
        snapshot_under(main, ref)
    checkpoints, *others = prunable_parts(f"{main}/.git")
    assert f"2 checkpoints under refs/{prefix.split('/')[1]}" in checkpoints.what
    assert [other.command for other in others] == ["", ""]
    assert freed_by_the_command(checkpoints, main / ".git") == pytest.approx(4 * MB, rel=0.05)
    assert git(main, "for-each-ref", "--format=%(refname)").split() == [
        "refs/heads/main",
        "refs/hygiene/checkpoint-fix",
        "refs/jj/keep/1",
    ]


@own_disk
def test_stores_of_snapshots_are_known_by_their_shape(home):
    for name in ("one", "two"):
        store, work = home / ".local/share/newagent/undo" / name, home / "work"
        git(home, "init", "--bare", store)
        for _ in range(4):
            write(work / "data.bin", os.urandom(2 * MB))
            git(work, f"--git-dir={store}", f"--work-tree={work}", "add", ".")
    advice = advice_on_the_cause()
    assert "earlier snapshots in" in advice.remedy.lines[0] and not advice.deletion
    before = du(home / ".local/share/newagent")
    subprocess.run(advice.remedy.command, shell=True, check=True)
    assert before - du(home / ".local/share/newagent") == pytest.approx(6 * MB, rel=0.05)


@own_disk
def test_status_says_what_holds_a_second_low_disk_and_the_loss_before_the_command(home):
    main = repository(home / "code/shop")
    for number in range(5):
        snapshot_under(main, f"refs/codex/checkpoints/{number}")
    configure(LOW)
    snapshot = measured()
    disk = snapshot.volumes[0]
    snapshot = replace(snapshot, volumes=(replace(disk), disk))
    lines = status_text.lines(snapshot, [], str(home), of_culprits(open_context(), snapshot), in_full=False)
    assert re.findall("5 checkpoints|for good|update-ref", "\n".join(lines)) == [
        *("5 checkpoints", "for good", "update-ref"),
        *("5 checkpoints", "for good", "update-ref"),
    ]


@own_disk
def test_the_reader_that_pins_a_write_ahead_log_is_named_and_not_the_writer(home, spawn):
    database = home / "logs.sqlite"
    reader = spawn(
        *python(f"{CONNECT}db.execute('begin'); db.execute('select * from logs').fetchall()", database)
    )
    fill = "for _ in range(30): db.execute('replace into logs values(1, randomblob(1000000))')"
    spawn(*python(CONNECT + fill, database))
    advice = advice_on_the_cause()
    assert [process.pid for process in advice.stoppable] == [reader.pid] and not advice.deletion
    assert f"pid {reader.pid} keeps a read of logs.sqlite open" in hygiene("status").stdout


@own_disk
@pytest.mark.parametrize("name", ["tmp/render-{}.bin", "home/.claude/native/.{:08x}abcdef12-00000000.so"])
def test_a_temp_root_is_proposed_with_what_it_would_really_free(tmp_path, name):
    configure(LOW)
    for number in range(40):
        write(tmp_path / name.format(number * 7919), 1_200_000)
    root, frees = re.search(r"take them: (.*)\n.* then frees (\d+)", hygiene("status").stdout).groups()
    configure(LOW + "[[roots]]\n" + root.replace(", ", "\n"))
    assert "take them" not in hygiene("status").stdout
    before = free(tmp_path)
    hygiene("purge", "--yes", "--older-than", "0s")
    assert free(tmp_path) - before == pytest.approx(int(frees) * MB, rel=0.03)


@own_disk
@pytest.mark.parametrize(
    "name",
    [
        ".claude/projects/-x/{:08x}.jsonl",
        ".newagent/sessions/chat-{}/messages.json",
        ".newagent/tmp/chat-{}/messages.json",
        "photos/IMG_{}.jpg",
    ],
)
def test_no_temp_root_is_proposed_over_what_may_be_work(home, name):
    configure(LOW)
    for number in range(40):
        write(home / name.format(number * 7919), 1_200_000)
    said = hygiene("status").stdout
    assert "40 alike" in said and "take them" not in said


@own_disk
def test_no_temp_root_is_proposed_that_would_only_move_the_files_to_shelves(tmp_path):
    configure(LOW)
    for number in range(40):
        write(tmp_path / f"tmp/render-{number * 7919}/frame.png", 900_000)
    said = hygiene("status").stdout
    assert "40 alike" in said and "take them" not in said


def test_expiring_the_reflogs_spares_each_stash(home):
    main = repository(home / "web")
    for _ in range(3):
        write(main / "app.js", os.urandom(2 * MB))
        git(main, "stash")
    assert prunable_parts(f"{main}/.git") == []
    commit(main, {"dump.bin": os.urandom(3 * MB)}, days=0)
    git(main, "reset", "--hard", "HEAD~", days=0.001)
    (found,) = prunable_parts(f"{main}/.git")
    assert freed_by_the_command(found, main / ".git") == pytest.approx(3 * MB, rel=0.05)
    assert len(git(main, "stash", "list").splitlines()) == 3


def test_packed_objects_go_and_a_worktree_on_a_missing_disk_stays_registered(home):
    main = repository(home / "web")
    tree = worktree(main, home / "usb/fix")
    snapshot_under(main, "refs/cline/checkpoints/a/1")
    git(main, "repack", "-ad")
    (home / "usb").rename(home / "unplugged")
    age(main, 200)
    (found,) = prunable_parts(f"{main}/.git")
    assert freed_by_the_command(found, main / ".git") == pytest.approx(found.size, rel=0.05)
    assert str(tree) in git(main, "worktree", "list")


@pytest.mark.parametrize(
    "ref", ["refs/archive/fix-checkpoint", "refs/wip/checkpoint-io/2", "refs/original/refs/heads/snapshot/a"]
)
def test_a_copy_of_a_branch_is_no_checkpoint(home, ref):
    snapshot_under(main := repository(home / "web"), ref)
    assert [found.command for found in prunable_parts(f"{main}/.git")] == [""]


@pytest.mark.parametrize("option", ["--shared", "--filter=blob:none"])
def test_objects_that_lie_in_another_repository_are_not_counted(home, option):
    main = repository(home / "web")
    commit(worktree(main, home / "side"), {"big.bin": os.urandom(3 * MB)})
    git(main, "config", "uploadpack.allowFilter", "true")
    if option == "--shared":
        git(home, "clone", option, "--single-branch", main, "copy")
    else:
        git(home, "clone", option, f"file://{main}", "copy")
    assert prunable_parts(f"{home}/copy/.git") == []


@own_disk
def test_a_store_that_lends_its_objects_gets_no_command(home):
    main = repository(home / "code/web")
    snapshot_under(main, "refs/codex/checkpoints/1")
    (main / "data.bin").unlink()
    git(home, "clone", "--shared", main, home / "code/copy")
    remedy = advice_on_the_cause().remedy
    assert not remedy.command and "code/copy, which borrows" in remedy.lines[0]


@own_disk
def test_pruning_is_no_remedy_for_what_lfs_stores(home):
    main = repository(home / "code/web")
    snapshot_under(main, "refs/codex/checkpoints/1")
    write(main / ".git/lfs/objects/ab/cd/abcd", 30 * MB)
    remedy = advice_on_the_cause().remedy
    assert not remedy.command and "git lfs prune" in remedy.lines[0]


@own_disk
def test_an_import_in_one_transaction_is_no_reader(home, spawn):
    fill = "db.execute('begin'); db.execute('insert into logs values(1, randomblob(30000000))')"
    spawn(*python(CONNECT + fill, home / "logs.sqlite"))
    assert advice_on_the_cause().remedy.readers == ()


def test_packages_that_were_not_checked_are_not_said_to_lose_nothing(home):
    packages = installed(home / "code/web", {"big.js": 30 * MB})
    shutil.rmtree(home.parent / "npm-cache")
    cause = Cause(path=str(packages), kind=CauseKind.FOLDER, measure=Measure.GROWTH, bytes=30 * MB)
    advice = Advice(remedy=Remedy(()), deletion=preview(open_context(), cause.path))
    (step,) = advice_text.steps(cause, advice)
    assert step.sentence.endswith("30 MB of packages is not checked for edits")


@own_disk
def test_an_agent_in_the_main_checkout_keeps_the_new_worktrees_that_were_just_used(home, tmp_path, spawn):
    main = repository(home / "code/web")
    commit(main, {"asset.bin": "v" * 3 * MB})
    configure(LOW)
    measured()
    busy, *idle = (worktree(main, home / f"code/job-{number}") for number in range(4))
    commit(busy, {"fix.py": "x"}, days=0)
    assert len(advice_on_the_cause().purge.items) == 4
    spawn(program(tmp_path, "claude", "echo; read x"), cwd=main)
    advice = advice_on_the_cause()
    assert {item.path for item in advice.purge.items} == set(map(str, idle))
    assert "still runs beside them" in " ".join(advice_text.notes(advice))
