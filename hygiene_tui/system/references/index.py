"""The index of references. It reads the home folder and each project once, with timeouts."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import FailedProbe, Link, References
from hygiene_tui.core.paths import within
from hygiene_tui.system import host

if TYPE_CHECKING:
    from hygiene_tui.system.references.search import Search

_AT_ONCE = 20  # folders that share one time limit
_CANNOT_TELL = "cannot tell what else needs it: {}"


class ReferenceIndex:
    """Reads the home folder once, and each project once. Make a new one to see later changes."""

    def __init__(self, places: Places, mounts: Mounts, private: Iterable[str]) -> None:
        self._places, self._mounts, self._private = places, mounts, tuple(private)
        self._links: set[Link] = set()
        self._failed: list[FailedProbe] = []
        self._searched: dict[str, bool] = {}  # and whether closely
        self._references: References | None = None
        self._read_at, self.seconds = time.monotonic(), 0.0  # that reading has taken

    @property
    def age(self) -> float:
        return time.monotonic() - self._read_at - self.seconds

    def read(self, folders: Iterable[str] = (), closely: Iterable[str] = ()) -> References:
        """Return all that was read so far, with these folders and the checkouts that they lead to.

        It never raises or hangs: what cannot be read is in `failed`.
        """
        wanted = dict.fromkeys(folders, False) | dict.fromkeys(closely, True)
        waiting = [(folder, close) for folder, close in wanted.items() if self._is_new(folder, close)]
        if self._references and not waiting:
            return self._references
        from hygiene_tui.system.references.search import Search  # here, to keep start-up light

        started, search = time.monotonic(), Search(self._places, self._mounts, self._private)
        try:
            if not self._references:
                waiting += host.call_with_timeout(
                    partial(self._home, search), "references", 5 * host.PATIENCE
                )
            while waiting:
                some, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
                waiting += host.call_with_timeout(
                    partial(self._projects, search, some), "references", 5 * host.PATIENCE
                )
            self._links |= search.links
        except OSError as error:
            self._failed.append(FailedProbe(_CANNOT_TELL.format(cause(error))))
            self._searched |= wanted
        self._references = References(self._links, dict.fromkeys(self._failed))
        self.seconds += time.monotonic() - started
        return self._references

    def without_gone_sources(self, path: str) -> References:
        """Return what was read, less the links into `path` from files that a purge has since deleted."""
        references = self.read()
        sources = (link.source for link in references.into(path) if not within(link.source, path))
        if files := set(filter(os.path.isabs, sources)):
            with suppress(TimeoutError):  # then they all count
                gone = host.call_with_timeout(
                    lambda: {file for file in files if not os.path.lexists(file)}, "sources"
                )
                if gone:
                    self._links = {link for link in self._links if link.source not in gone}
                    references = self._references = References(self._links, references.failed)
        return references

    def _is_new(self, folder: str, closely: bool) -> bool:
        return folder not in self._searched or (closely and not self._searched[folder])

    def _home(self, search: "Search") -> list[tuple[str, bool]]:
        """Search the home folder, and return the folders where projects lie that nobody has named."""
        from hygiene_tui.system.references.home import search_home

        search_home(search, self._places)
        if search.unread:
            raise TimeoutError(f"{search.unread[0]} gives no answer; is its mount hung?")
        visible = (entry for entry in search.entries(search.home) if entry.name[0] != ".")
        folders = [entry.path for entry in visible if entry.is_dir(follow_symlinks=False)]
        return [(folder, False) for folder in (*folders, self._places.temp, self._places.cwd)]

    def _projects(self, search: "Search", folders: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
        from hygiene_tui.system.references.projects import search_project

        further: list[str] = []
        for folder, closely in folders:
            if self._is_new(folder, closely) and folder not in ("/", search.home):
                search.unread.clear()
                related = search_project(search, folder, closely)
                further += related
                # A project on a hung mount stops only its own repository, or no purge could make room.
                if search.unread:
                    text = _CANNOT_TELL.format(f"{search.unread[0]} gives no answer; is its mount hung?")
                    self._failed += (FailedProbe(text, checkout) for checkout in (folder, *related))
            self._searched[folder] = closely or self._searched.get(folder, False)
        return [(folder, False) for folder in further]
