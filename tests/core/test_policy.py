"""The pure policy, from a table of facts. No disk is touched."""

from dataclasses import replace

import pytest

from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.git import FolderStatus, GitState, UncommittedWork
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.processes import Use, Uses
from hygiene_tui.core.facts.unproven import FileStatus, Unproven, Valuable
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole, ScanUnit, Tree, UnitFacts
from hygiene_tui.core.facts.world import OwnRecords, World
from hygiene_tui.core.objection import Code, keep, not_covered, review
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.core.units import DAY, MB
from hygiene_tui.engine.judge import judge

NOW, TASK, TARGET = 1000 * DAY, "/r/task", "/r/task/out"


def judged(
    days=40, hazards=None, git=None, root=None, way_back="make", size=0, unproven=0, valuables=None, **world
):
    top = MeasuredPath(path=TASK, role=PathRole.TOP, is_folder=True, newest=NOW - days * DAY)
    scratch = replace(top, path=TARGET, role=PathRole.SCRATCH, rule=Rule(label="out"), hazards=hazards or {})
    rest = Unproven(sizes={FileStatus.UNKNOWN: unproven}, valuables=valuables or {})
    parts = (replace(scratch, way_back=way_back, size=size, unproven=rest),)
    facts = UnitFacts(ScanUnit(root or Root("/r"), TASK), Tree(top, parts), {TASK: git} if git else {})
    (item,) = judge(facts, World(NOW, **world), Config()).items
    return item


@pytest.mark.parametrize(
    ("facts", "codes", "verdict", "may_be_planned"),
    [
        ({}, [], "purge", True),
        ({"days": 3}, [Code.TOO_YOUNG], "review", True),
        ({"days": 3, "way_back": None}, [Code.TOO_YOUNG], "review", False),
        ({"days": 0}, [Code.ACTIVE], "keep", False),
        ({"days": -1}, [Code.FUTURE_TIME], "review", False),
        ({"root": Root("/r", review_reason="shared")}, [Code.NOT_OWNED], "review", True),
        ({"root": Root("/r", RootKind.TASKS, max_age=50 * DAY)}, [Code.TOO_YOUNG], "review", True),
        (
            {"days": 3, "valuables": {Valuable.KEY: f"{TARGET}/a.pem"}},
            [Code.SECRET, Code.TOO_YOUNG],
            "review",
            False,
        ),
        ({"unproven": 10 * MB}, [], "purge", True),
        ({"unproven": 11 * MB}, [Code.UNPROVEN], "review", False),
        ({"unproven": 50 * MB, "size": 1000 * MB}, [], "purge", True),
        (
            {"unproven": 51 * MB, "size": 1000 * MB, "days": 3},
            [Code.UNPROVEN, Code.TOO_YOUNG],
            "review",
            False,
        ),
        ({"hazards": {Hazard.UNREADABLE: TARGET}}, [Code.UNREADABLE], "keep", False),
        ({"git": GitState(TASK, work=UncommittedWork(modified=1))}, [Code.DIRTY_CHECKOUT], "review", False),
        ({"git": GitState(TASK, error="hung")}, [Code.GIT_FAILED], "keep", False),
        ({"uses": Uses(error="denied")}, [Code.PROBE_FAILED], "keep", False),
        ({"uses": Uses([Use(TASK, 7, "node", "open in")])}, [Code.IN_USE], "keep", False),
        ({"uses": Uses([Use(TASK, 7, "sh", "open in", ours=True)])}, [], "purge", True),
        (
            {"mounts": Mounts({f"{TARGET}/m": Mount(f"{TARGET}/m", "tmpfs", "0:9")})},
            [Code.MOUNT],
            "keep",
            False,
        ),
        (
            {
                "records": OwnRecords(protected=(TASK,)),
                "git": GitState(TASK, folders=FolderStatus(tracked=frozenset([TARGET]))),
                "days": 3,
            },
            [Code.PROTECTED, Code.TRACKED, Code.TOO_YOUNG],
            "keep",
            False,
        ),
    ],
)
def test_verdict_and_planning_follow_from_the_objections(facts, codes, verdict, may_be_planned):
    item = judged(**facts)
    assert [objection.code for objection in item.objections] == codes
    assert (item.verdict, item.may_be_planned) == (verdict, may_be_planned)


@pytest.mark.parametrize(
    ("fresh", "covered"),
    [
        (review(Code.TOO_YOUNG, "other words"), True),
        (review(Code.IGNORED_FILES, "", "a"), True),
        (review(Code.IGNORED_FILES, "", "a", "c"), False),
        (review(Code.SECRET, ""), False),
        (keep(Code.TOO_YOUNG, ""), False),
    ],
)
def test_an_approval_goes_by_codes_and_what_is_at_stake(fresh, covered):
    approved = [review(Code.TOO_YOUNG, "idle 3 d"), review(Code.IGNORED_FILES, "", "a", "b")]
    assert not_covered([fresh], approved) == ([] if covered else [fresh])
