"""The journal's format: one JSON object a line, and `Replay`, which turns lines back into reports.

Readers pass over fields and events that they do not know.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from heapq import merge
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.report import FreeSpaceDelta, ItemResult, Report
from hygiene_tui.store.files import DAMAGE
from hygiene_tui.store.json_files import VERSION, decode, encode, from_text, require_keys, to_text
from hygiene_tui.store.shelves import check_recipes

_OURS = b'{"version": %d,' % VERSION
_HEAD = re.compile(re.escape(_OURS) + rb' "purge": "([^"]*)", "event": "(\w+)"')

# A result's other fields are written only when they are not empty.
_ALWAYS_IN_RESULT = ("path", "rule", "size", "outcome", "detail", "branch", "commit")

Event = dict[str, Any]  # one parsed line. Its key `leftover` holds an UnfinishedRemoval


def start(report: Report) -> bytes:
    estimate = encode(report.estimate)
    return _line(report.id, "start", time=report.started, by=report.by, estimate=estimate, act=report.act)


def begin(purge: str, result: ItemResult, removal: UnfinishedRemoval | None) -> bytes:
    if removal is None:
        return _line(purge, "begin", result=_encode_result(result))
    return _line(purge, "begin", result=_encode_result(result), leftover=encode(removal))


def end(purge: str, result: ItemResult) -> bytes:
    return _line(purge, "end", result=_encode_result(result))


def cleared(purge: str, removal: UnfinishedRemoval) -> bytes:
    return _line(purge, "cleared", leftover={"trash": removal.trash})


def carried(removal: UnfinishedRemoval) -> bytes:
    """The line that repeats an unfinished removal at the top of a new live file."""
    return _line("", "carried", leftover=encode(removal))


def finish(report: Report) -> bytes:
    deltas = encode(report.deltas)
    return _line(report.id, "finish", deltas=deltas, notes=report.notes, items=len(report.results))


def purge_and_event(line: bytes) -> tuple[bytes, bytes]:
    """Read a line's head without parsing the rest. Both are empty for a line that we did not write."""
    head = _HEAD.match(line)
    return (head[1], head[2]) if head else (b"", b"")


def starts_a_run(line: bytes) -> bool:
    """Whether a `start` line opens the clean-up after a `hygiene run`, a handoff's check or a session."""
    return bool(re.search(rb'"by": "(run|handoff|session)"', line))


def unfinished_removals(data: bytes, path: str) -> tuple[UnfinishedRemoval, ...]:
    """Return the deletions that were begun and never cleared. Raises NewerFormat."""
    found: dict[str, UnfinishedRemoval] = {}
    for line in data.split(b"\n"):
        if b'"leftover"' in line or not line.startswith(_OURS):
            with suppress(*DAMAGE):
                event = from_text(line.decode(), path)
                if event["event"] == "cleared":
                    found.pop(event["leftover"]["trash"], None)
                elif event["event"] in ("begin", "carried"):
                    removal = _decode_unfinished(event["leftover"])
                    found[removal.trash] = removal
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
                self._apply(from_text(line.decode(), path), started)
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
    return to_text({"purge": purge, "event": event, **fields}).encode() + b"\n"


def _git_dir_in_first_release(event: Event, earlier: ItemResult | None) -> str:
    """Return a worktree's git folder, which the first release wrote only in the `leftover` of `begin`."""
    folders = event.get("leftover", {}).get("common_dirs", {}).values()
    return str(next(iter(folders), earlier.git_dir if earlier else ""))


def _encode_result(result: ItemResult) -> Event:
    return {key: value for key, value in encode(result).items() if value or key in _ALWAYS_IN_RESULT}


def _decode_result(fields: Event) -> ItemResult:
    result = decode(fields, ItemResult)
    check_recipes(fields.get("recipes", ()))
    return result


def _decode_unfinished(fields: Event) -> UnfinishedRemoval:
    removal = decode(fields, UnfinishedRemoval, required=("common_dirs",))
    if not (removal.path.startswith("/") and removal.trash.startswith("/")):
        raise ValueError("not absolute paths")
    return removal


def _decode_start(event: Event) -> Report:
    require_keys(event["estimate"], ("low", "high"))
    fields = {key: event[key] for key in ("by", "estimate", "act") if key in event}
    return decode(fields | {"id": event["purge"], "started": event["time"], "finished": False}, Report)


def _finished(report: Report, event: Event) -> Report:
    deltas = decode(event["deltas"], tuple[FreeSpaceDelta, ...])
    notes = decode(event["notes"], tuple[str, ...])
    return replace(report, deltas=deltas, notes=notes, finished=True)
