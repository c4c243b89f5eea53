"""The journal's archive: its older lines in gzip files, within limits of size."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from hygiene_tui.store import journal_lines
from hygiene_tui.store.files import (
    make_folder,
    write_atomically,
)

# Bytes of lines before compression, beside the newest file of the series, which always stays.
BOUNDS = {"purges": 16_000_000, "items": 32_000_000, "runs": 4_000_000}
LARGE_PURGE = 1_000_000  # above this, a purge's items are filed apart from its summary
_LEAST_CHARGE = 8_000  # a smaller file counts as this many bytes, which bounds the number of files too
_NAME = re.compile(r"(\d+)-(purges|items|runs)-(\d+)\.jsonl\.gz")
_GZIP = 31  # zlib's `wbits` for the gzip format


@dataclass(frozen=True, slots=True, order=True)
class _ArchiveFile:
    number: int  # shared by the files that were archived together
    series: str
    size: int  # before compression
    path: str


class Archive:
    """The journal's older lines, in compressed files.

    The files form three series: purges, the items of large purges, and the clean-ups after runs. Each series
    has its own size limit, so that none pushes another out.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def add(self, data: bytes) -> None:
        """File the lines of whole purges, and drop what is then over a bound. Raises OSError."""
        self._write(data, max((file.number for file in self._files()), default=0) + 1)
        _remove(list(self._over_bounds()))

    def add_oldest(self, data: bytes) -> None:
        """File lines that are older than all the others. No bound drops them. Raises OSError."""
        self._write(data, 0)

    def read(self) -> Iterator[list[tuple[str, bytes]]]:
        """Yield each set of files archived together, as paths and lines, oldest first. Raises OSError."""
        for _, files in groupby(self._files(), key=lambda file: file.number):
            yield [(file.path, _unpacked(file.path)) for file in files]

    def _write(self, data: bytes, number: int) -> None:
        make_folder(self._folder)
        written = []
        try:
            for series, lines in _by_series(data).items():
                if lines:
                    text = b"\n".join(lines) + b"\n"
                    written.append(f"{self._folder}/{number:08}-{series}-{len(text)}.jsonl.gz")
                    write_atomically(written[-1], zlib.compress(text, 1, _GZIP), durable=True)
        except OSError:
            # The lines stay in the live file. Copies from each failed try would fill the bounds.
            _remove(written)
            raise

    def _files(self) -> list[_ArchiveFile]:
        try:
            names = filter(None, map(_NAME.fullmatch, os.listdir(self._folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(
            _ArchiveFile(int(name[1]), name[2], int(name[3]), f"{self._folder}/{name[0]}") for name in names
        )

    def _over_bounds(self) -> Iterator[str]:
        newest_first = self._files()[::-1]
        for series, room in BOUNDS.items():
            in_series = [file for file in newest_first if file.series == series and file.number > 0]
            for file in in_series[1:]:
                room -= max(file.size, _LEAST_CHARGE)
                if room < 0:
                    yield file.path


def _by_series(data: bytes) -> dict[str, list[bytes]]:
    summaries: dict[bytes, list[bytes]] = {}
    items: dict[bytes, list[bytes]] = {}
    runs = set()
    for line in filter(None, data.split(b"\n")):
        purge, event = journal_lines.purge_and_event(line)
        if event in (b"begin", b"end"):
            items.setdefault(purge, []).append(line)
        elif event not in (b"carried", b"cleared"):  # only the live file says what is unfinished
            summaries.setdefault(purge, []).append(line)
            if event == b"start" and journal_lines.starts_a_run(line):
                runs.add(purge)
    series: dict[str, list[bytes]] = {name: [] for name in BOUNDS}
    for purge in summaries | items:
        own_series = "runs" if purge in runs else "purges"
        summary, item_lines = summaries.get(purge, []), items.get(purge, [])
        is_large = sum(map(len, item_lines)) > LARGE_PURGE
        series[own_series] += summary[:1]  # the `start` line
        series["items" if is_large else own_series] += item_lines
        series[own_series] += summary[1:]
    return series


def _unpacked(path: str) -> bytes:
    """A file that does not unpack reads as one damaged line."""
    try:
        with open(path, "rb") as file:
            return zlib.decompress(file.read(), _GZIP)
    except FileNotFoundError:  # dropped since the listing
        return b""
    except zlib.error:
        return b"damaged"


def _remove(paths: list[str]) -> None:
    for path in paths:
        with suppress(OSError):
            os.unlink(path)
