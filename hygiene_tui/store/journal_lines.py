"""The journal's encoding: one JSON object a line. Readers pass over fields and events they do not know."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from heapq import merge
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.report import Act, Estimate, FreeSpaceDelta, ItemResult, Outcome, Report
from hygiene_tui.core.saving import Recipe
from hygiene_tui.store.files import DAMAGE, NewerFormat

VERSION = 1
_OURS = b'{"version": %d,' % VERSION
_HEAD = re.compile(re.escape(_OURS) + rb' "purge": "([^"]*)", "event": "(\w+)"')

_TEXT_FIELDS = ("kind", "lockfile", "lockfile_sha256", "git_dir", "remote", "shelf", "stake")
_WHEN_KNOWN = (*_TEXT_FIELDS, "way_back", "ignored", "shelf_size", "frees", "lost", "unchecked", "is_partial")

Event = dict[str, Any]


def start(report: Report) -> bytes:
    estimate = report.estimate
    fields = {
        "low": estimate.low,
        "high": estimate.high,
        "up_to": estimate.up_to,
        "linked": estimate.linked,
        "shared": estimate.shared,
    }
    return _line(report.id, "start", time=report.started, by=report.by, estimate=fields, act=report.act)


def begin(purge: str, result: ItemResult, leftover: UnfinishedRemoval | None) -> bytes:
    if leftover is None:
        return _line(purge, "begin", result=_encode_result(result))
    return _line(purge, "begin", result=_encode_result(result), leftover=_encode_leftover(leftover))


def end(purge: str, result: ItemResult) -> bytes:
    return _line(purge, "end", result=_encode_result(result))


def cleared(purge: str, leftover: UnfinishedRemoval) -> bytes:
    return _line(purge, "cleared", leftover={"trash": leftover.trash})


def carried(leftover: UnfinishedRemoval) -> bytes:
    return _line("", "carried", leftover=_encode_leftover(leftover))


def finish(report: Report) -> bytes:
    deltas = [{"mount": delta.mount, "before": delta.before, "after": delta.after} for delta in report.deltas]
    return _line(report.id, "finish", deltas=deltas, notes=report.notes, items=len(report.results))


def purge_and_event(line: bytes) -> tuple[bytes, bytes]:
    """Read a line's head without parsing the rest. Both are empty for a line that we did not write."""
    head = _HEAD.match(line)
    return (head[1], head[2]) if head else (b"", b"")


def starts_a_run(line: bytes) -> bool:
    """Whether a `start` line opens the clean-up after a `hygiene run`, a handoff's check or a session."""
    return bool(re.search(rb'"by": "(run|handoff|session)"', line))


def leftovers(data: bytes, path: str) -> tuple[UnfinishedRemoval, ...]:
    """Return the deletions that were begun and never cleared. Raises NewerFormat."""
    found: dict[str, UnfinishedRemoval] = {}
    for line in data.split(b"\n"):
        if b'"leftover"' in line or not line.startswith(_OURS):
            with suppress(*DAMAGE):
                event = _parse(line, path)
                if event["event"] == "cleared":
                    found.pop(event["leftover"]["trash"], None)
                elif event["event"] in ("begin", "carried"):
                    leftover = _decode_leftover(event["leftover"])
                    found[leftover.trash] = leftover
    return tuple(found.values())


class Replay:
    """Rebuilds reports from lines. A line that is read twice counts once."""

    def __init__(self) -> None:
        self.damaged = 0
        self._reports: dict[str, Report] = {}
        self._results: dict[str, dict[str, ItemResult]] = {}
        self._item_counts: dict[str, int] = {}

    def read(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Take paths and contents that cover one span of time. Raises NewerFormat."""
        started = [self._read_file(path, data) for path, data in files]
        # Each file keeps its own order, whatever the clock did.
        for report in merge(*started, key=lambda report: report.started):
            self._reports[report.id] = report

    def reports(self) -> list[Report]:
        return [self._with_results(report) for report in self._reports.values()]

    def _read_file(self, path: str, data: bytes) -> list[Report]:
        started: dict[str, Report] = {}
        for line in filter(None, data.split(b"\n")):
            try:
                self._apply(_parse(line, path), started)
            except DAMAGE:
                self.damaged += 1
        return list(started.values())

    def _apply(self, event: Event, started: dict[str, Report]) -> None:
        if event["event"] in ("begin", "end"):
            result = _decode_result(event["result"])
            results = self._results.setdefault(str(event["purge"]), {})
            if result.commit and not result.kind:
                result = replace(result, git_dir=_git_dir_in_first_release(event, results.get(result.path)))
            results[result.path] = result
        elif event["event"] == "start":
            report = _decode_start(event)
            started[report.id] = report
        elif event["event"] == "finish":
            key = str(event["purge"])
            reports = started if key in started else self._reports
            if key in reports:
                reports[key] = _finished(reports[key], event)
                self._item_counts[key] = int(event.get("items", 0))

    def _with_results(self, report: Report) -> Report:
        results = tuple(self._results.get(report.id, {}).values())
        if not results and (count := self._item_counts.get(report.id)):
            note = f"the journal no longer lists its {words.count(count, 'item')}"
            return replace(report, notes=(*report.notes, note))
        return replace(report, results=results)


def _line(purge: str, event: str, **fields: Any) -> bytes:
    return json.dumps({"version": VERSION, "purge": purge, "event": event, **fields}).encode() + b"\n"


def _parse(line: bytes, path: str) -> Event:
    event: Event = json.loads(line.decode())
    if event["version"] > VERSION:
        raise NewerFormat(path)
    return event


def _git_dir_in_first_release(event: Event, earlier: ItemResult | None) -> str:
    """Return a worktree's git folder, which the first release wrote only in the `leftover` of `begin`."""
    folders = event.get("leftover", {}).get("common_dirs", {}).values()
    return str(next(iter(folders), earlier.git_dir if earlier else ""))


def _encode_result(result: ItemResult) -> Event:
    event: Event = {
        "path": result.path,
        "rule": result.rule,
        "size": result.size,
        "outcome": result.outcome,
        "detail": result.detail,
        "branch": result.branch,
        "commit": result.commit,
    }
    for name in _WHEN_KNOWN:
        if value := getattr(result, name):
            event[name] = value
    if result.recipes:
        event["recipes"] = list(map(asdict, result.recipes))
    return event


def _decode_result(data: Event) -> ItemResult:
    branch, commit = data.get("branch"), data.get("commit")
    return ItemResult(
        path=str(data["path"]),
        rule=str(data["rule"]),
        size=int(data["size"]),
        outcome=Outcome(data["outcome"]),
        detail=str(data.get("detail", "")),
        branch=None if branch is None else str(branch),
        commit=None if commit is None else str(commit),
        way_back=str(data.get("way_back") or "") or None,
        ignored=tuple(map(str, data.get("ignored", ()))),
        shelf_size=int(data.get("shelf_size", 0)),
        frees=int(data.get("frees", 0)),
        lost=int(data.get("lost", 0)),
        unchecked=int(data.get("unchecked", 0)),
        is_partial=bool(data.get("is_partial")),
        recipes=tuple(map(Recipe.from_json, data.get("recipes", ()))),
        **{name: str(data.get(name, "")) for name in _TEXT_FIELDS},
    )


def _encode_leftover(leftover: UnfinishedRemoval) -> Event:
    return {
        "path": leftover.path,
        "trash": leftover.trash,
        "identity": leftover.identity,
        "begun": leftover.begun,
        "parent_mtime_ns": leftover.parent_mtime_ns,
        "common_dirs": dict(leftover.common_dirs),
    }


def _decode_leftover(data: Event) -> UnfinishedRemoval:
    if not (data["path"].startswith("/") and data["trash"].startswith("/")):
        raise ValueError("not absolute paths")
    device, inode = data["identity"]
    return UnfinishedRemoval(
        path=data["path"],
        trash=data["trash"],
        identity=(int(device), int(inode)),
        begun=float(data["begun"]),
        parent_mtime_ns=int(data["parent_mtime_ns"]),
        common_dirs={str(path): str(folder) for path, folder in data["common_dirs"].items()},
    )


def _decode_start(event: Event) -> Report:
    data = event["estimate"]
    estimate = Estimate(
        low=int(data["low"]),
        high=int(data["high"]),
        up_to=bool(data.get("up_to")),
        linked=int(data.get("linked", 0)),
        shared=int(data.get("shared", 0)),
    )
    return Report(
        id=str(event["purge"]),
        started=float(event["time"]),
        by=str(event["by"]),
        estimate=estimate,
        finished=False,
        act=Act(event.get("act", Act.PURGE)),
    )


def _finished(report: Report, event: Event) -> Report:
    deltas = tuple(
        FreeSpaceDelta(str(it["mount"]), int(it["before"]), int(it["after"])) for it in event["deltas"]
    )
    return replace(report, deltas=deltas, notes=tuple(map(str, event["notes"])), finished=True)
