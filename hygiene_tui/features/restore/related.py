"""Read only the part of the journal that bears on one restore: decoding is what takes the time."""

import json
import re
from collections.abc import Iterable, Iterator

from hygiene_tui.core.paths import upwards
from hygiene_tui.store.journal_lines import Replay, purge_and_event


class RelatedItems(Replay):
    """Replays every purge, with only its items at, above or below the paths, or saved to the shelf."""

    def __init__(self, paths: Iterable[str] = (), shelf: str = "") -> None:
        super().__init__()
        fields = {_field("shelf", shelf)} if shelf else set()
        for path in paths:
            fields.update(_field("path", above) for above in (path, *upwards(path)))
            fields.add(_field("path", path.rstrip("/") + "/").removesuffix('"'))
        self._related = re.compile("|".join(map(re.escape, fields)).encode())

    def read(self, files: Iterable[tuple[str, bytes]]) -> None:
        super().read((path, b"\n".join(self._wanted_lines(data))) for path, data in files)

    def _wanted_lines(self, data: bytes) -> Iterator[bytes]:
        for line in data.split(b"\n"):
            _, event = purge_and_event(line)
            if event not in (b"begin", b"end") or self._related.search(line):
                yield line


def _field(name: str, value: str) -> str:
    """Return the field as a line of the journal spells it."""
    return json.dumps({name: value})[1:-1]
