"""A person deletes one file, or empties a log that is open."""

import bz2
import gzip
import lzma
import os
import sqlite3
from contextlib import closing

import pytest

from helpers import (
    MIB,
    configure,
    fill,
    free,
    git,
    items,
    layout,
    open_context,
    purge,
    python,
    repository,
    small_disk,
    write,
)
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.objection import Code
from hygiene_tui.features.pointed_at.files import describe, empty
from hygiene_tui.features.pointed_at.offers import carry_out, outcome, preview, preview_all

LINES = b"".join(b"line %07d\n" % number for number in range(300_000))


@pytest.fixture
def context():
    with closing(open_context()) as context:
        yield context


def is_refused(previewed, code):
    return bool(previewed.refusal) and previewed.item.first_keep.code is code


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
    offer = preview(context, str(file))
    assert (offer.refusal, offer.frees, offer.lost) == ("", 2 * MIB, 2 * MIB)
    report = carry_out(context, offer)
    assert not file.exists() and report.deltas and outcome(report).startswith("Deleted")
    assert [(entry.act, entry.results[0].outcome) for entry in context.past_purges()] == [("file", "deleted")]


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_an_open_log_keeps_its_last_megabyte_and_its_writer(context, spawn, tmp_path, mode):
    log = write(tmp_path / "out/server.log", LINES)
    add = writer(spawn, log, mode)
    described = describe(context, str(log))
    assert (described.empty.refusal, described.leaves_gap) == ("", mode != "ab")
    assert "stop that process first" in preview(context, str(log)).refusal
    add("since the preview")
    assert empty(context, described.empty).results[0].outcome == "emptied"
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
        report = empty(context, describe(context, str(disk / "run.log")).empty)
        assert context.past_purges()[0].results[0].outcome == "emptied"
    assert (disk / "run.log").read_bytes() == LINES[-MIB:]
    assert min(report.freed, free(disk)) > 2 * MIB


def test_what_must_stay_is_refused_with_the_reason(tmp_path, home):
    repo = repository(tmp_path / "repo", **{"kept.log": "x"})
    git(tmp_path, "init", "--bare", "bare")
    for marker in ("marked/.hygiene-keep", "pg/PG_VERSION", "level/CURRENT"):
        write(tmp_path / marker)
    configure(f'protect = ["{tmp_path}/glob/*.log"]')
    expected = {
        repo / "kept.log": Code.TRACKED,
        repo / ".git/big.log": Code.VCS_STORE,
        tmp_path / "bare/objects/big.log": Code.VCS_STORE,
        tmp_path / "x/.hg/store/big.log": Code.VCS_STORE,
        tmp_path / "marked/deep/a.log": Code.PROTECTED,
        tmp_path / "glob/a.log": Code.PROTECTED,
        home / ".local/state/hygiene/a.log": Code.OWN_FILES,
        tmp_path / "app.db-wal": Code.DATABASE,
        tmp_path / "pg/pg_wal/000000010000000000000001": Code.DATABASE,
        tmp_path / "level/000003.log": Code.DATABASE,
    }
    with closing(open_context()) as context:
        for path, code in expected.items():
            described = describe(context, str(path if path.exists() else write(path, 2 * MIB)))
            offer = preview(context, str(path))
            assert is_refused(offer, code) and is_refused(described.empty, code), path
        assert carry_out(context, offer).results[0].outcome == "skipped" and path.exists()
        for path in (repo / "untracked.log", tmp_path / "pg/log/postgresql.log"):
            assert describe(context, str(write(path, LINES))).empty.refusal == ""
            assert preview(context, str(path)).refusal == ""


def test_links_mapped_logs_and_other_users_files_are_not_emptied(context, spawn, tmp_path):
    log = write(tmp_path / "a.log", LINES)
    (tmp_path / "link.log").symlink_to(log)
    with pytest.raises(HygieneError, match="not a regular file"):
        describe(context, str(tmp_path / "link.log"))
    mapped = write(tmp_path / "mapped.log", LINES)
    spawn(*python("import mmap; f = open(sys.argv[1], 'r+b'); m = mmap.mmap(f.fileno(), 0)", mapped))
    assert is_refused(describe(context, str(mapped)).empty, Code.IN_USE)
    os.link(log, tmp_path / "b.log")
    assert is_refused(describe(context, str(log)).empty, Code.HARD_LINKED)
    if os.geteuid() == 0:
        os.chown(log, 12345, 12345)
        assert is_refused(preview(context, str(log)), Code.OTHER_USER)


@pytest.mark.parametrize("change", ["replaced", "protected", "written to"])
def test_a_change_after_the_preview_skips_the_deletion(context, tmp_path, change):
    file = write(tmp_path / "out/a.bin")
    os.utime(file, (1, 1))
    offer = preview(context, str(file))
    if change == "replaced":
        write(tmp_path / "other").rename(file)
    else:
        write(file if change == "written to" else tmp_path / "out/.hygiene-keep")
    (result,) = carry_out(context, offer).results
    assert (result.outcome, change in result.detail, file.exists()) == ("skipped", True, True)


CRASH = """import os, sqlite3
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("pragma journal_mode=wal; create table t (c); insert into t values (zeroblob(99999))")
"""


def in_use(spawn, path):
    """Return a process that has a database open, with a write-ahead log."""
    return spawn(*python(CRASH.replace("sys.argv[1]", repr(str(path)))))


@pytest.mark.parametrize("name", ["app.db", ".coverage"])
@pytest.mark.parametrize("ending", ["", "-wal", "-shm"])
def test_a_database_goes_with_its_side_files_once_it_is_closed(context, spawn, home, name, ending):
    repo = repository(home / "app", **{".gitignore": f"{name}*\n"})
    before, server = set(os.listdir(repo)), in_use(spawn, repo / name)
    assert f"pid {server.pid}; stop that process" in preview(context, f"{repo}/{name}{ending}").refusal
    server.kill(), server.wait()
    size = sum(path.stat().st_blocks * 512 for path in repo.glob(f"{name}*"))
    offer = preview(context, f"{repo}/{name}{ending}")
    assert (offer.path, offer.frees, offer.lost) == (f"{repo}/{name}", size, size)
    assert offer.item.objections[0].code is Code.DATABASE
    assert is_refused(describe(context, offer.path).empty, Code.DATABASE)
    assert [result.outcome for result in carry_out(context, offer).results] == ["deleted"]
    assert set(os.listdir(repo)) == before


def test_a_database_stays_if_it_may_be_work_or_any_of_it_is_held(context, spawn, home):
    repo = repository(home / "app", **{"tracked.db": "x", ".gitignore": "*.db-wal\n"})
    assert is_refused(preview(context, str(write(repo / "tracked.db-wal"))), Code.TRACKED)
    assert is_refused(preview(context, str(write(repo / "new.db"))), Code.UNTRACKED)
    with closing(sqlite3.connect(home / "state")) as database:
        database.execute("create table t (c)")
    log = write(home / "state-wal")
    offer = preview(context, str(home / "state"))
    reader = spawn(*python("file = open(sys.argv[1])", log))
    (result,) = carry_out(context, offer).results
    assert (offer.refusal, result.outcome) == ("", "skipped")
    assert "state-wal: open in" in result.detail and str(reader.pid) in result.detail
    assert (home / "state").exists() and log.exists()


def test_the_links_beside_a_file_go_with_it_unless_one_must_stay(context, home):
    repo = repository(home / "app")
    library = write(repo / "lib/a.so.1.2")
    for name, target in (("a.so.1", library), ("a.so", "a.so.1"), ("other", "elsewhere"), ("loop", "loop")):
        (repo / "lib" / name).symlink_to(target)
    git(repo, "add", "lib/a.so")
    assert "the link a.so needs it: git tracks it" in preview(context, str(library)).refusal
    git(repo, "rm", "--cached", "lib/a.so")
    carry_out(context, preview(context, str(library)))
    assert sorted(os.listdir(repo / "lib")) == ["loop", "other"]


def test_several_files_go_in_one_report_and_each_is_judged_again(context, home):
    folder = layout(home / "out", dict.fromkeys(("a.bin", "b.bin", "c.db", "c.db-wal", "unmarked"), "x"))
    offers = preview_all(
        context, [f"{folder}/{name}" for name in ("a.bin", "b.bin", "c.db", "c.db-wal", "gone")]
    )
    write(folder / "b.bin", "new")
    assert "No such file" in offers.pop().refusal
    said = outcome(carry_out(context, *offers))
    assert said.startswith("Deleted 2 of 3") and "b.bin: written to" in said
    assert (sorted(os.listdir(folder)), len(context.past_purges())) == (["b.bin", "unmarked"], 1)


RESULTS = b'{"case": 1, "level": "Level 5", "score": 0.5}\n' * 40_000
SPEECH = b'{"type":"assistant","level":"info","message":{"role":"assistant","content":"Done"}}\n'
NO_LOGS = {
    "out/noise": (LINES, "not named"),
    "out/shop.sql": (LINES, "its name"),
    "out/run-17.txt": (LINES, "not named"),
    "out/output.txt": (LINES, "not named"),
    "out/solver.out": (LINES, "not named"),
    "out/events.jsonl": (LINES, "not named"),
    "out/server.log.1.gz": (LINES, "not named"),
    "out/testResults.log": (LINES, "its name"),
    "out/rollout-2026-01-01.jsonl": (RESULTS, "its name"),
    "home/.codex/sessions/2026/a.log": (LINES, "among transcripts"),
    "home/.gemini/tmp/shop/chats/a.log": (LINES, "among transcripts"),
    "out/eval.log": (RESULTS, "records"),
    "out/late.log": (LINES + RESULTS[:200_000] + LINES, "records"),
    "out/table.log": (b"17,what is it,0.5\n" * 99_000, "rows"),
    "out/numbers.log": (b"1.5 2e-3 17\n" * 199_000, "rows"),
    "out/sensor.log": (b"2026-01-01 10:00:00, 21.5, 40\n" * 99_000, "rows"),
    "out/research-log.txt": (b"Tried the second buffer today and it held.\n" * 60_000, "no time or level"),
    "out/messages": (b"From a@example.invalid Thu Jan 1\nSubject: hi\n\n" + LINES, "document"),
    "out/channel.log": (b"[10:00] <ann> it works now\n" * 99_000, "conversation"),
    "results/run1.log": (LINES, "its name"),
    "out/agent.log": (SPEECH * 20_000, "conversation"),
    "out/talk.log": (b"User: fix it\nAssistant: done\n" * 50_000, "conversation"),
    "out/report.log": (b'<?xml version="1.0"?>\n' + LINES, "document"),
    "out/blob.log": (b"x" * 2 * MIB, "not made of lines"),
    "out/capture.log": (LINES + bytes(range(256)) * 2000 + LINES, "binary"),
    "out/zeros.log": (bytes(2 * MIB), "binary"),
}
LOGS = {
    "out/nohup.out": b"\x1b[32m 17%|\xe2\x96\x88 | 3/9\x1b[0m\r" * 99_000,
    "out/app.log.1": b"2026-01-01 10:00:00,123 caf\xe9 was not found, again\n\tat a.B(B.java:1)\n" * 30_000,
    "out/zap.log": b"2026-01-01T10:00:00Z\tINFO\tlistening\n" * 50_000,
    "out/build-log.txt": b"2026-01-01T10:00:00Z\tinfo\tlistening\n" * 50_000,
    "out/pino.log": b'{"level":30,"time":1,"msg":"listening"}\n' * 50_000,
    "out/debug.jsonl": b'{"level": "debug", "message": "listening"}\n' * 50_000,
    "out/stderr": LINES,
    "out/emptied-before.log": LINES[:MIB] + bytes(3 * MIB) + LINES,
    "home/.claude/debug/0a1b.txt": LINES,
    "home/.gemini/tmp/shop/logs/a.log": LINES,
}


@pytest.mark.parametrize("name", NO_LOGS)
def test_what_is_not_named_and_shaped_like_a_log_stays_though_it_is_written(context, spawn, tmp_path, name):
    content, reason = NO_LOGS[name]
    writer(spawn, file := write(tmp_path / name, content), "ab")
    offer = describe(context, str(file)).empty
    assert reason in offer.refusal
    assert empty(context, offer).results[0].outcome == "skipped" and file.read_bytes() == content


@pytest.mark.parametrize("name", LOGS)
def test_logs_of_many_shapes_can_be_emptied(context, tmp_path, name):
    assert describe(context, str(write(tmp_path / name, LOGS[name]))).empty.refusal == ""


CHAT = b'{"role": "user", "content": "fix it"}\n{"role": "assistant", "content": "done"}\n'
CSV = b"name,city,plan\n" + b"ann,oslo,gold\n" * 9
LINE = b"2026-01-01 10:00:00 INFO listening\n"
SMALL_WORK = {
    "session-7.jsonl": CHAT,
    "events.jsonl": CHAT,
    "run-1.log": LINE * 30 + CHAT + LINE * 30,
    "results.log": CSV,
    "ledger-2024": CSV,
    "saved.log": b"\xef\xbb\xbf" + RESULTS[:46],
    "late.log": LINE * 999 + CSV * 50,
    "ledger-2023.gz": gzip.compress(CSV),
    "ledger-2022.zst": b"\x28\xb5\x2f\xfd",
    "agent.log.1.xz": lzma.compress(CHAT),
    "eval.log.2.bz2": bz2.compress(RESULTS[:9000]),
    "state.log": b"SQLite format 3\0",
    "state.log.1.gz": gzip.compress(b"SQLite format 3\0" + bytes(99) + b"x"),
}
SMALL_LOGS = {
    "empty.log": b"",
    "one-line.log": b"started",
    "debug.txt": b"started\nstopped\n",
    "app-2026-01-01.txt": LINE * 300,
    "20260101.log": LINE,
    "worker.7": LINE * 3,
    "mcp.log": b'{"debug":"connected","timestamp":"2026-01-01T10:00:00Z"}\n',
    "long-lines.log": (b'{"msg":"' + b"x" * 3000 + b'","level":"info"}\n') * 9,
    "app.log.2.gz": gzip.compress(LINE * 999),
    "app.log.3.xz": lzma.compress(b""),
    "app.log.4.lz4": b"\x04\x22\x4d\x18\0\1",
}


@pytest.mark.parametrize("folder", ["logs", ".claude/debug"])
def test_an_unattended_purge_takes_only_what_is_a_log_to_the_key_that_empties(home, folder):
    work = SMALL_WORK | {
        name: NO_LOGS[f"out/{name}"][0] for name in ("eval.log", "table.log", "talk.log", "capture.log")
    }
    top = layout(home / folder, work | SMALL_LOGS, days=60)
    configure(**({"logs": top} if folder == "logs" else {}))
    assert {items()[top / name].verdict for name in work} == {"review"}
    assert {path.name: result.outcome for path, result in purge().items()} == dict.fromkeys(
        SMALL_LOGS, "deleted"
    )
    assert sorted(os.listdir(top)) == sorted(work)
    with closing(open_context()) as context:
        assert all(
            describe(context, str(top / name)).empty.item.has_objection(Code.NOT_A_LOG) for name in work
        )


def test_a_log_that_becomes_a_table_after_the_preview_is_not_purged(home):
    configure(logs=layout(home / "logs", {"run.log": LINE * 4}))
    (result,) = purge(meanwhile=lambda: layout(home / "logs", {"run.log": CSV})).values()
    assert (result.outcome, (home / "logs/run.log").read_bytes()) == ("skipped", CSV)


def test_a_compressed_log_is_not_emptied(context, home):
    log = write(home / ".claude/debug/a.log.gz", gzip.compress(LINES, compresslevel=0))
    assert is_refused(describe(context, str(log)).empty, Code.NOT_A_LOG)


def test_a_log_that_gains_results_after_the_preview_is_not_emptied(context, tmp_path):
    offer = describe(context, str(log := write(tmp_path / "out/run.log", LINES))).empty
    with log.open("ab") as file:
        file.write(RESULTS)
    (result,) = empty(context, offer).results
    assert (offer.refusal, result.outcome, log.read_bytes()) == ("", "skipped", LINES + RESULTS)
    assert "records" in result.detail
