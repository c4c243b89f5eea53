"""The last survey of each filesystem, and the runaway files seen lately. Both are bounded."""

from typing import Any

from hygiene_tui.core.facts.space import Runaway
from hygiene_tui.core.facts.usage import BranchKind, DiskBranch, Survey
from hygiene_tui.store.files import JsonFile

_MOST_SURVEYS = 8


def surveys_file(state: str) -> JsonFile[list[Survey]]:
    """Return the file of the last surveys, the newest first."""
    return JsonFile(
        f"{state}/usage.json",
        lambda data: [_read_survey(each) for each in data.get("surveys", ())],
        lambda surveys: {"surveys": [_written_survey(each) for each in surveys[:_MOST_SURVEYS]]},
    )


def _read_survey(data: dict[str, Any]) -> Survey:
    branches = tuple(map(_read_branch, data["branches"]))
    met = {""}
    for branch in branches:
        if branch.parent not in met or branch.path in met:
            raise ValueError("the branches form no tree")
        met.add(branch.path)
    return Survey(
        mount=str(data["mount"]),
        time=float(data["time"]),
        used=int(data["used"]),
        branches=branches,
        whole=bool(data["whole"]),
        timed_out=bool(data["timed_out"]),
        unreadable=int(data["unreadable"]),
        private=int(data["private"]),
    )


def _written_survey(survey: Survey) -> dict[str, Any]:
    return {
        "mount": survey.mount,
        "time": survey.time,
        "used": survey.used,
        "whole": survey.whole,
        "timed_out": survey.timed_out,
        "unreadable": survey.unreadable,
        "private": survey.private,
        "branches": [_written_branch(branch) for branch in survey.branches],
    }


def _read_branch(row: list[Any]) -> DiskBranch:
    (path, parent, kind), (size, files, entries, fresh, newest), in_roots, group, complete, earlier = row
    return DiskBranch(
        path=str(path),
        parent=str(parent),
        kind=BranchKind(kind),
        size=int(size),
        files=int(files),
        entries=int(entries),
        fresh=int(fresh),
        newest=float(newest),
        in_roots=int(in_roots[0]),
        is_in_root=bool(in_roots[1]),
        members=int(group[0]),
        glob=str(group[1]),
        complete=bool(complete),
        earlier=tuple((float(when), int(was)) for when, was in earlier),
    )


def _written_branch(it: DiskBranch) -> list[Any]:
    return [
        (it.path, it.parent, it.kind),
        (it.size, it.files, it.entries, it.fresh, round(it.newest)),
        (it.in_roots, it.is_in_root),
        (it.members, it.glob),
        it.complete,
        it.earlier,
    ]


def runaways_file(state: str) -> JsonFile[tuple[Runaway, ...]]:
    return JsonFile(
        f"{state}/runaways.json",
        lambda data: tuple(
            Runaway(str(path), int(size), float(last_grew), str(writer))
            for path, size, last_grew, writer in data.get("files", ())
        ),
        lambda files: {"files": [(it.path, it.size, it.last_grew, it.writer) for it in files]},
    )
