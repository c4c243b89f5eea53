"""Snapshots of the screen on a fixed scene. `make test ARGS=--snapshot-update` accepts a change."""

import time

import pytest

from helpers import DAY, MB, open_context
from hygiene_tui.core.facts.git import Commits, GitState, MergeStatus, UncommittedWork
from hygiene_tui.core.facts.processes import Use
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.facts.sessions import Session, SessionKind, SessionMember
from hygiene_tui.core.facts.space import DfReading, HeldOpen, Volume, Writer
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskChange, DiskScan, DiskUsage, Measure
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import DisplayHints, Item, ItemType
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.report import Estimate
from hygiene_tui.core.roots import Root
from hygiene_tui.core.sizes import Node
from hygiene_tui.core.snapshot import ScanResult, Snapshot, Task, Worktree
from hygiene_tui.engine import plans
from screenshots import Pictured

GB, NOW = 10**9, 1_800_000_000
ROOT = Root("/srv/agent-output")


def scene():
    tasks, found = [], []
    for name, size, scratch, days, rule, verdict, reason in (
        ("billing-migration", 21, 18, 19, "pgdata", Verdict.PURGE, "idle 19 d, past the 7 d limit"),
        ("flaky-login-test", 9, 6, 3, "node_modules", Verdict.REVIEW, "idle 3 d, under the 7 d limit"),
        ("preview-[slug]", 4, 1, 0, ".next", Verdict.KEEP, "open in node, pid 4121"),
    ):
        scan_unit, newest = ScanUnit(ROOT, f"{ROOT.path}/{name}"), NOW - days * DAY
        risk = "database copy" if rule == "pgdata" else ""
        users = () if days else (Use(scan_unit.path, 4121, "node", "open in"),)
        tasks.append(
            Task(
                scan_unit.path,
                scan_unit,
                size * GB,
                scratch * GB,
                1200,
                newest,
                newest + 7 * DAY,
                users,
                risk,
            )
        )
        found.append(
            Item(
                path=f"{scan_unit.path}/{rule}",
                kind="files",
                disk="/srv",
                item_type=ItemType.SCRATCH,
                rule=rule,
                objections=() if verdict is Verdict.PURGE else (Objection("any", verdict, reason),),
                why_it_may_go=reason,
                size=scratch * GB,
                newest=newest,
                expires=newest + 7 * DAY,
                task=scan_unit.path,
                scan_unit=scan_unit,
                display=DisplayHints(risk=risk),
            )
        )
    git = GitState(
        "/srv/code/cart",
        linked=True,
        common_dir="/srv/code/shop/.git",
        branch="cart",
        work=UncommittedWork(modified=2),
        commits=Commits(MergeStatus.UNPUSHED, unpushed=1),
    )
    tree = Worktree(git, GB, NOW - 20 * DAY, True, (keep(Code.DIRTY, "uncommitted work: 2 modified"),))
    samples = tuple((NOW - ago, 72 * GB + min(ago, 200) * 20 * MB) for ago in range(300, -1, -5))
    usage = DfReading("/srv", "ext4", 500 * GB, 428 * GB, 72 * GB)
    member = SessionMember(ProcessId(4121, 0), "node", 0, 12, 300 * MB, 20 * MB, (5173,))
    cause = Cause(
        path=f"{tasks[2].path}/task.output",
        kind=CauseKind.FILE,
        measure=Measure.GROWTH,
        bytes=3 * GB,
        node=Node(3 * GB),
        is_in_root=True,
        rate=20 * MB,
        processes=((4121, "node"),),
    )
    scan = DiskScan(mount="/srv", time=NOW, used=usage.used, free=usage.free, nodes={}, floor=MB, tops=())
    change = DiskChange(
        since=NOW - 200,
        used_change=3 * GB,
        unexplained=0,
        causes=(cause,),
        by_path={},
        by_task={tasks[2].key: 3 * GB},
        by_project={ROOT.path: 3 * GB},
    )
    return Snapshot(
        NOW,
        (ROOT,),
        (
            Volume(
                usage, 100 * GB, 50 * GB, False, -20 * MB, samples, 34 * GB, can_go=18 * GB, lossless=18 * GB
            ),
        ),
        ScanResult(tuple(tasks), tuple(found), (tree,)),
        (DiskUsage(scan, change, (cause,)),),
        (HeldOpen("/srv/old.log", 5 * GB, 77, "java"),),
        (Writer(f"{tasks[2].path}/task.output", 3 * GB, 20 * MB, 4121, "node"),),
        (Session("4121", SessionKind.AGENT, "Codex", "running", tasks[2].path, NOW - 900, (member,)),),
    )


class Still:
    def __init__(self, context, post):
        self.start = lambda: post(scene())
        self.stop = self.rescan = lambda: None


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    """The screen names the time of the earlier scan."""
    monkeypatch.setattr(time, "localtime", time.gmtime)


@pytest.fixture(autouse=True)
def exact_estimate(monkeypatch):
    """The scene's paths are on no disk, so there are no extents to read."""
    monkeypatch.setattr(
        plans, "_estimate", lambda context, mount, items, cancel: Estimate(*[items[0].size] * 2)
    )


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["small", "large"])
@pytest.mark.parametrize("keys", ["", "p", "d", "t"], ids=["tasks", "preview", "confirm", "light"])
def test_screen(snap_compare, size, keys):
    async def settle(pilot):
        while not pilot.app.dashboard.view.estimate:
            await pilot.pause(0.02)

    assert snap_compare(Pictured(open_context(), Still), press=keys, terminal_size=size, run_before=settle)


def test_without_colour(snap_compare, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert snap_compare(Pictured(open_context(), Still), terminal_size=(80, 24))
