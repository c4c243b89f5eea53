"""Cache git's answers between scans, each under a key made from all that it rests on.

Only a scan that is shown uses it. A purge and its recheck always ask git again.
"""

import time
from collections.abc import Iterable

from hygiene_tui.core.facts.git import CachedCheckout
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store import pickles

_MAX_AGE = 7 * DAY  # then git is asked again, and what is gone is dropped
_MOST_ANSWERS = 20_000


class GitCache:
    def __init__(self, scope: Scope, fresh: bool = False) -> None:
        """With `fresh` it starts empty."""
        self._file, self._since = f"{scope.places.cache}/hygiene/last-look", time.time()
        pickles.head()  # now, since an upgrade may come before we save
        self.checkouts: dict[str, CachedCheckout] = {}
        self.answers: dict[object, object] = {}  # by the ids that they are about
        stored = None if fresh else pickles.read(self._file)
        if stored and 0 <= time.time() - stored[0] < _MAX_AGE:
            self._since, self.checkouts, self.answers = stored
        self._stored = None if fresh else self._copy()

    def forget(self) -> None:
        self._since, self.checkouts, self.answers = time.time(), {}, {}

    def forget_at(self, paths: Iterable[str]) -> None:
        """Forget the checkouts in or around these paths."""
        for path in filter(PathSet(paths).touching, list(self.checkouts)):
            self.checkouts.pop(path, None)

    def save(self) -> None:
        for old in list(self.answers)[:-_MOST_ANSWERS]:
            del self.answers[old]
        if (current := self._copy()) != self._stored:
            self._stored = current
            pickles.write(self._file, current)

    def _copy(self) -> tuple[object, ...]:
        return self._since, self.checkouts.copy(), self.answers.copy()
