"""A cause explains a real share of the change."""

import os

import pytest

from helpers import MB, commit, git, repository, write
from hygiene_tui.core.facts.space import DfReading, Volume
from hygiene_tui.core.facts.usage import BranchKind, DiskBranch, DiskFinding, Survey
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.triage import about_git

GB, NOW = 10**9, 1_800_000_000


def cause(*gains, age=5, used=420 * GB):
    """The disk has lost 2 GB a minute, for five minutes."""
    samples = tuple((NOW - ago, 80 * GB + ago * GB // 30) for ago in range(300, -1, -10))
    volume = Volume(
        DfReading("/", "ext4", 500 * GB, 420 * GB, 80 * GB), 100 * GB, 50 * GB, False, -GB / 30, samples
    )
    branches = [
        DiskBranch(
            path=f"/h/{at}",
            parent="/h",
            kind=BranchKind.FILE,
            size=it,
            files=1,
            entries=1,
            fresh=it,
            newest=NOW - age,
        )
        for at, it in enumerate(gains)
    ]
    survey = Survey(mount="/", time=NOW, used=used, branches=tuple(branches))
    causes = tuple(DiskFinding("/", it, NOW) for it in branches)
    return usage_text.cause(Snapshot(NOW, volumes=(volume,), surveys=(survey,), causes=causes), volume)


@pytest.mark.parametrize(
    ("said", "start"),
    [
        (cause(21 * MB), "not in the places that I can read"),
        (cause(50 * GB, age=7200), "not in the places"),
        (cause(21 * MB, 9 * GB), "9 GB /h/1"),
        (cause(*[GB] * 9), "spread over many places"),
    ],
)
def test_only_what_explains_the_fall_is_blamed(said, start):
    assert said.startswith(start)


def test_a_look_from_before_the_fall_says_nothing():
    assert cause(21 * MB, used=410 * GB) == ""


def test_unreachable_objects_are_measured_and_the_command_frees_them(home):
    main = repository(home / "web")
    commit(main, {"kept.bin": os.urandom(2 * MB)})
    assert "All of it is history" in next(about_git(f"{main}/.git"))
    git(main, "add", write(main / "dump.bin", os.urandom(3 * MB)))
    git(main, "reset")
    size, command, loses = about_git(f"{main}/.git")
    assert size.startswith("3 MB is unreachable") and "never committed" in loses
    git(main, *command.partition(f"git -C {main} ")[2].split())
    assert "All of it is history" in next(about_git(f"{main}/.git"))


def test_what_an_interrupted_fetch_left_is_no_history(home):
    left = write((main := repository(home / "web")) / ".git/objects/pack/tmp_pack_a1B2c3", 3 * MB)
    size, command, _ = about_git(f"{main}/.git")
    git(main, *command.partition(f"git -C {main} ")[2].split(), days=0)
    assert (size[:18], left.exists()) == ("3 MB is unfinished", False)
