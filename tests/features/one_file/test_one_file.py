"""A person deletes one file, or empties a log that is open."""

import os
import sqlite3
from contextlib import closing

import pytest

from helpers import MIB, configure, fill, free, git, open_context, python, repository, small_disk, write
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.features.one_file.files import carry_out, describe, outcome

LINES = b"".join(b"line %07d\n" % number for number in range(300_000))


@pytest.fixture
def context():
    with closing(open_context()) as context:
        yield context


def writer(spawn, path, mode):
    """A process that holds the log, and adds each line that it is sent."""
    code = f"log = open(sys.argv[1], {mode!r}, 0); log.seek(0, 2); print(flush=True)\n"
    code += "for line in sys.stdin: log.write(line.encode()); print(flush=True)"
    process = spawn(*python(code, path))

    def add(line):
        print(line, file=process.stdin, flush=True)
        process.stdout.readline()

    return add


def test_a_file_is_deleted_and_journalled(context, tmp_path):
    file = write(tmp_path / "out/core.bin", 2 * MIB)
    it = describe(context, str(file))
    assert it.offers == (it.delete,)
    report = carry_out(context, it.delete)
    assert not file.exists() and report.deltas and outcome(report).startswith("Deleted")
    assert [(each.act, each.results[0].outcome) for each in context.past_purges()] == [("file", "deleted")]


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_an_open_log_keeps_its_last_megabyte_and_its_writer(context, spawn, tmp_path, mode):
    log = write(tmp_path / "out/server.log", LINES)
    add = writer(spawn, log, mode)
    it = describe(context, str(log))
    assert (it.offers, it.leaves_gap) == ((it.empty,), mode != "ab")
    add("since the preview")
    assert carry_out(context, it.empty).results[0].outcome == "emptied"
    kept = (LINES + b"since the preview\n")[-MIB:]
    assert log.read_bytes() == kept
    add("after")
    assert log.read_bytes().replace(b"\0", b"") == kept + b"after\n"
    assert log.stat().st_blocks * 512 < 1.2 * MIB


@pytest.mark.mounts
@pytest.mark.parametrize("gap", [0, 2 * MIB])
def test_a_log_is_emptied_on_a_full_disk(tmp_path, monkeypatch, gap):
    disk = small_disk(tmp_path / "disk", "8m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    with open(disk / "run.log", "wb") as log:
        log.seek(gap)
        log.write(LINES)
    fill(disk)
    with closing(open_context()) as context:
        report = carry_out(context, describe(context, str(disk / "run.log")).empty)
        assert context.past_purges()[0].results[0].outcome == "emptied"
    assert (disk / "run.log").read_bytes() == LINES[-MIB:]
    assert min(report.freed, free(disk)) > 2 * MIB


def test_what_must_stay_is_refused_with_the_reason(tmp_path, home):
    repo = repository(tmp_path / "repo", **{"kept.log": "x"})
    git(tmp_path, "init", "--bare", "bare")
    with closing(sqlite3.connect(tmp_path / "nameless")) as database:
        database.execute("create table t (c)")
    for marker in ("marked/.hygiene-keep", "pg/PG_VERSION", "level/CURRENT"):
        write(tmp_path / marker)
    configure(f'protect = ["{tmp_path}/glob/*.log"]')
    expected = {
        repo / "kept.log": "git tracks it",
        repo / ".git/big.log": "own store",
        tmp_path / "bare/objects/big.log": "own store",
        tmp_path / "x/.hg/store/big.log": "own store",
        tmp_path / "marked/deep/a.log": "protected",
        tmp_path / "glob/a.log": "protected",
        home / ".local/state/hygiene/a.log": "hygiene's own",
        tmp_path / "nameless": "database",
        tmp_path / "app.db-wal": "database",
        tmp_path / "pg/pg_wal/000000010000000000000001": "database",
        tmp_path / "level/000003.log": "database",
    }
    with closing(open_context()) as context:
        for path, reason in expected.items():
            it = describe(context, str(path if path.exists() else write(path, 2 * MIB)))
            assert not it.offers and reason in it.delete.refusal and reason in it.empty.refusal, path
        assert carry_out(context, it.delete).results[0].outcome == "skipped" and path.exists()
        for path in (repo / "untracked.log", tmp_path / "pg/log/postgresql.log"):
            assert len(describe(context, str(write(path, 2 * MIB))).offers) == 2


def test_links_mapped_logs_and_other_users_files_are_not_emptied(context, spawn, tmp_path):
    log = write(tmp_path / "a.log", LINES)
    (tmp_path / "link.log").symlink_to(log)
    with pytest.raises(HygieneError, match="not a regular file"):
        describe(context, str(tmp_path / "link.log"))
    mapped = write(tmp_path / "mapped.log", LINES)
    spawn(*python("import mmap; f = open(sys.argv[1], 'r+b'); m = mmap.mmap(f.fileno(), 0)", mapped))
    assert "mapped" in describe(context, str(mapped)).empty.refusal
    os.link(log, tmp_path / "b.log")
    assert "another name" in describe(context, str(log)).empty.refusal
    if os.geteuid() == 0:
        os.chown(log, 12345, 12345)
        assert "another user" in describe(context, str(log)).delete.refusal


@pytest.mark.parametrize("change", ["replaced", "protected", "written to"])
def test_a_change_after_the_preview_skips_the_deletion(context, tmp_path, change):
    file = write(tmp_path / "out/a.bin")
    os.utime(file, (1, 1))
    offer = describe(context, str(file)).delete
    if change == "replaced":
        write(tmp_path / "other").rename(file)
    else:
        write(file if change == "written to" else tmp_path / "out/.hygiene-keep")
    (result,) = carry_out(context, offer).results
    assert (result.outcome, change in result.detail, file.exists()) == ("skipped", True, True)


@pytest.mark.parametrize(("name", "is_log"), [("results.csv", False), ("shop.sql", False), ("noise", True)])
def test_a_table_or_a_dump_that_is_being_written_is_no_log(context, spawn, tmp_path, name, is_log):
    file = write(tmp_path / "out" / name, LINES)
    writer(spawn, file, "ab")
    it = describe(context, str(file))
    assert it.offers == ((it.empty,) if is_log else ())
