"""The record of deletions: JSON lines, written before and after each one."""

import errno
import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts import Leftover
from hygiene_tui.core.model import Delta, Estimate, Outcome, Report, Result
from hygiene_tui.store.files import DAMAGE, VERSION, NewerFormat, exclusive, make_folder

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
ROTATE_AT = 2_000_000
GENERATIONS = 8
_RESERVE = 256 * 1024

_Event = dict[str, Any]


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = f"{folder}/journal.jsonl"
        self._unwritten, self._writing = b"", threading.Lock()
        self.damaged = 0  # lines passed over in the last read

    def reserve(self) -> None:
        """Hold a little room, to give up on the day that the disk is full."""
        with suppress(OSError):
            make_folder(self.folder)
            with open(f"{self.folder}/reserve", "ab") as file:
                # Random, or a compressing filesystem would hold nothing.
                file.write(os.urandom(max(0, _RESERVE - file.tell())))

    def start(self, report: Report) -> None:
        """Raises HygieneError if we may not write here. A full disk is no obstacle."""
        self._append(report.id, "start", time=report.started, by=report.by, estimate=asdict(report.estimate))

    def begin(self, purge: str, result: Result, leftover: Leftover | None) -> None:
        self._append(
            purge, "begin", result=asdict(result), **({"leftover": asdict(leftover)} if leftover else {})
        )

    def end(self, purge: str, result: Result) -> None:
        self._append(purge, "end", result=asdict(result))

    def cleared(self, purge: str, leftover: Leftover) -> None:
        self._append(purge, "cleared", leftover={"trash": leftover.trash})

    def finish(self, report: Report) -> bool:
        """Whether everything reached the disk."""
        self._append(
            report.id, "finish", deltas=[asdict(delta) for delta in report.deltas], notes=report.notes
        )
        self.reserve()
        with suppress(OSError), open(self.path, "rb") as file:
            os.fsync(file.fileno())
        return not self._unwritten

    def leftovers(self) -> tuple[Leftover, ...]:
        """Raises HygieneError for a journal that we cannot understand."""
        found: dict[str, Leftover] = {}
        for event in self._events(self.path, b'"leftover": {'):
            with suppress(*DAMAGE):
                data = event["leftover"]
                if event["event"] == "cleared":
                    found.pop(data["trash"], None)
                elif data["trash"].startswith("/") and data["path"].startswith("/"):
                    device, inode = data["identity"]
                    times = float(data["begun"]), int(data["parent_mtime_ns"])
                    found[data["trash"]] = Leftover(
                        data["path"], data["trash"], (device, inode), *times, dict(data["common_dirs"])
                    )
        return tuple(found.values())

    def reports(self) -> list[Report]:
        """Oldest first."""
        self.damaged = 0
        reports: dict[str, Report] = {}
        results: dict[str, dict[str, Result]] = {}
        for path in [*(f"{self.path}.{age}" for age in range(GENERATIONS - 1, 0, -1)), self.path]:
            for event in self._events(path):
                try:
                    _replay(event, reports, results)
                except DAMAGE:
                    self.damaged += 1
        return [
            replace(report, results=tuple(results.get(key, {}).values())) for key, report in reports.items()
        ]

    def _events(self, path: str, containing: bytes = b"") -> Iterator[_Event]:
        try:
            with open(path, "rb") as file:
                lines = file.read().split(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise HygieneError(f"cannot read the journal {path}: {cause(error)}") from None
        ours = b'{"version": %d,' % VERSION
        for line in lines:
            if line and (containing in line or not line.startswith(ours)):
                try:
                    event = json.loads(line)
                    if event["version"] > VERSION:
                        raise NewerFormat(path)
                except DAMAGE:
                    self.damaged += 1
                else:
                    yield event

    def _append(self, purge: str, event: str, **fields: Any) -> None:
        with self._writing:
            self._unwritten += _line(purge, event, **fields)
            self._write()

    def _write(self) -> None:
        for _ in range(2):
            try:
                self._flush()
            except OSError as error:
                if error.errno not in NO_ROOM:
                    raise HygieneError(f"cannot write the journal {self.path}: {cause(error)}") from None
                # The lines wait in memory until this, or a deletion, has made room.
                with suppress(OSError):
                    os.unlink(f"{self.folder}/reserve")
            else:
                return

    def _flush(self) -> None:
        with exclusive(self.folder):
            fd = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                size = os.fstat(fd).st_size
                data = (b"\n" if size and os.pread(fd, 1, size - 1) != b"\n" else b"") + self._unwritten
                if os.write(fd, data) < len(data):
                    os.ftruncate(fd, size)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                self._unwritten = b""
            finally:
                os.close(fd)
            if size > ROTATE_AT:
                with suppress(OSError):
                    self._rotate()

    def _rotate(self) -> None:
        with open(f"{self.path}.new", "wb") as file:
            file.writelines(_line("", "carried", leftover=asdict(each)) for each in self.leftovers())
        for age in range(GENERATIONS - 2, 0, -1):
            with suppress(FileNotFoundError):
                os.replace(f"{self.path}.{age}", f"{self.path}.{age + 1}")
        os.replace(self.path, f"{self.path}.1")
        os.replace(f"{self.path}.new", self.path)


def _line(purge: str, event: str, **fields: Any) -> bytes:
    return json.dumps({"version": VERSION, "purge": purge, "event": event, **fields}).encode() + b"\n"


def _replay(event: _Event, reports: dict[str, Report], results: dict[str, dict[str, Result]]) -> None:
    key = str(event["purge"])
    if event["event"] == "start":
        estimate = Estimate(**event["estimate"])
        reports[key] = Report(key, float(event["time"]), str(event["by"]), estimate, finished=False)
    elif event["event"] in ("begin", "end"):
        data = event["result"]
        result = Result(**data | {"outcome": Outcome(data["outcome"]), "size": int(data["size"])})
        results.setdefault(key, {})[result.path] = result
    elif event["event"] == "finish" and key in reports:
        deltas = tuple(
            Delta(str(each["mount"]), int(each["before"]), int(each["after"])) for each in event["deltas"]
        )
        reports[key] = replace(reports[key], deltas=deltas, notes=tuple(event["notes"]), finished=True)
