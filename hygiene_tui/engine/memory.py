"""What the last look found, kept so that the next reads only what has changed. No deletion uses it."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.git import KeptCheckout
from hygiene_tui.core.facts.space import Volume, is_big_change
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.looks import head, read_look, write_look
from hygiene_tui.system.walk.kept import KeptTally

_LASTS = 7 * DAY  # then all is read again, and what is gone is dropped
_MOST_ANSWERS, _MOST_ROWS = 20_000, 3000


class Memory:
    def __init__(self, scope: Scope, fresh: bool = False) -> None:
        """With `fresh` it starts empty."""
        self._scope, self._since = scope, time.time()
        head()  # now, since an upgrade may come before we save
        self.tallies: dict[str, KeptTally] = {}
        self.checkouts: dict[str, KeptCheckout] = {}
        self.answers: dict[object, object] = {}  # of git, by the ids that they are about
        self._unseen: dict[object, int] = {}  # the bytes outside the roots, when all was last read
        if not fresh and (found := read_look(_file(scope, "look"))) and 0 <= time.time() - found[0] < _LASTS:
            self._since, self.tallies, self.checkouts, self.answers, self._unseen = found
        self._stored = None if fresh else self._copy()

    def forget(self) -> None:
        self._since, self.tallies, self.checkouts, self.answers, self._unseen = time.time(), {}, {}, {}, {}

    def forget_at(self, paths: Iterable[str]) -> None:
        """Forget what lies in or around these paths."""
        changed = PathSet(paths)
        for table in (self.tallies, self.checkouts):
            for path in filter(changed.touching, list(table)):
                table.pop(path, None)

    def is_doubtful(self, volumes: Iterable[Volume]) -> bool:
        """Whether it is old, or used space has moved far in a way that a look through it does not explain."""
        doubts = [time.time() - self._since > _LASTS]
        for it in volumes:
            if it.in_roots is not None:
                unseen = it.usage.used - it.in_roots
                before = self._unseen.setdefault((it.mount, _roots_of(self._scope)), unseen)
                doubts.append(is_big_change(unseen - before, it.free))
        return any(doubts)

    def save(self, found: ScanResult, always: bool = False) -> None:
        """Store what has changed, and the rows for the dashboard's next first frame."""
        for old in list(self.answers)[:-_MOST_ANSWERS]:
            del self.answers[old]
        rows = _file(self._scope, "rows")
        if (now := self._copy()) != self._stored:
            self._stored, always = now, True
            write_look(_file(self._scope, "look"), now)
        with suppress(OSError):
            if not always and time.time() - os.stat(rows).st_mtime < HOUR:
                return
        items = tuple(it for it in found.items if it.root.kind is not RootKind.SERVICE)
        fits = len(items) + len(found.tasks) <= _MOST_ROWS  # more would hold up the frame that they are for
        write_look(
            rows, (_roots_of(self._scope), ScanResult(found.tasks, items, found.worktrees) if fits else None)
        )

    def _copy(self) -> tuple[object, ...]:
        return self._since, *(it.copy() for it in (self.tallies, self.checkouts, self.answers, self._unseen))


def last_rows(scope: Scope) -> ScanResult | None:
    """Return what the last look at these same roots found."""
    roots, found = read_look(_file(scope, "rows")) or ((), None)
    return found if roots == _roots_of(scope) else None


def _roots_of(scope: Scope) -> tuple[object, ...]:
    return scope.discovers, *(root.path for root in scope.config.roots)


def _file(scope: Scope, name: str) -> str:
    return f"{scope.places.cache}/hygiene/last-{name}"
