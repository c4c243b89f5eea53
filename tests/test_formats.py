"""Version 1 of everything that we store. Never edit these: every later release must read them."""

import json
from contextlib import closing

from helpers import engine, write
from hygiene_tui.core.facts import Leftover
from hygiene_tui.core.runs import ProcessId
from hygiene_tui.store.handoffs import handoffs_file
from hygiene_tui.store.history import history_file, last_seen_file

RESULT = {"path": "/r/w", "rule": "worktree", "size": 9, "detail": "", "branch": "b", "commit": "c"}
LEFTOVER = {
    "path": "/r/w",
    "trash": "/r/.t",
    "identity": [1, 2],
    "begun": 3.0,
    "parent_mtime_ns": 4,
    "common_dirs": {},
}
JOURNAL = [
    {
        "event": "start",
        "time": 1.0,
        "by": "person",
        "estimate": {"low": 1, "high": 2, "up_to": False, "linked": 0, "shared": 0},
    },
    {"event": "begin", "result": RESULT | {"outcome": "interrupted"}, "leftover": LEFTOVER},
    {"event": "end", "result": RESULT | {"outcome": "failed"}},
    {"event": "finish", "deltas": [{"mount": "/", "before": 5, "after": 7}], "notes": ["n"]},
]
RUN = {
    "id": "a",
    "folder": "/r/a",
    "command": ["make"],
    "user": "u",
    "started": 1.0,
    "boot": "b",
    "scratch_inode": 2,
    "wrapper": {"pid": 3, "started": 4.0},
    "processes": [{"pid": 5, "started": 6.0}],
    "state": "kept",
}
FILES = {
    "runs/a.json": RUN,
    "history.json": {"free": {"/": [[1.0, 2]]}, "sizes": {"/r/a": [[1.0, 3]]}},
    "sizes.json": {"tasks": [["/r/a", "/r", "tasks", 3, 2, 1.0]]},
    "ran.json": {"times": {"purge": 1.0}},
    "handoffs.json": {
        "projects": {
            "/p": [{"started": 1.0, "time": 2.0, "checks": [["build", "pass", 0.5]], "scores": {".": 90}}]
        }
    },
}


def test_version_1_opens_whole(home):
    state = home / ".local/state/hygiene"
    for name, data in FILES.items():
        write(state / name, json.dumps({"version": 1} | data))
    write(
        state / "journal.jsonl",
        "".join(json.dumps({"version": 1, "purge": "p"} | it) + "\n" for it in JOURNAL),
    )
    write(home / ".config/hygiene/protected.json", '{"version": 1, "paths": ["/r/keep"]}')
    with closing(engine()) as context:
        claims, (report,) = context.claims(), context.past_purges()
        assert (context.problems, context.last_ran()) == ((), {"purge": 1.0})
    assert (claims.protected, claims.leftovers) == (
        ("/r/keep",),
        (Leftover("/r/w", "/r/.t", (1, 2), 3.0, 4),),
    )
    assert [(run.state, run.processes) for run in claims.runs] == [("kept", (ProcessId(5, 6.0),))]
    assert (report.freed, report.notes, [(it.outcome, it.branch) for it in report.results]) == (
        2,
        ("n",),
        [("failed", "b")],
    )
    assert history_file(str(state)).read().sizes == {"/r/a": [(1.0, 3)]}
    assert [(task.path, task.size, task.scratch) for task in last_seen_file(str(state)).read()] == [
        ("/r/a", 3, 2)
    ]
    assert [(it.clean, it.scores) for it in handoffs_file(str(state)).read()["/p"]] == [(True, {".": 90})]
