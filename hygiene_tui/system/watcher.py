"""Watch a bounded set of folders for filesystem events. The dashboard polls for what this misses."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from hygiene_tui.core.errors import cause
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.system import host

MOST_WATCHES = 96  # each is a thread
_MOST_DESCRIPTORS = 96  # for FSEvents, of the 256 that macOS gives a process
# Without a filter every read, our own walks included, is an event.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, changed: Callable[[str], None], lost: Callable[[], None]) -> None:
        self._changed, self._lost = changed, lost
        self._observer = _observer()
        self._watches: dict[str, ObservedWatch] = {}
        self._wanted: frozenset[str] = frozenset()
        # By this open file, other hygiene processes know that our open folders are watches, and no use.
        self._sign = open(__file__, "rb")  # noqa: SIM115
        self.problem = ""
        self._observer.start()

    def watch(self, folders: Sequence[str]) -> None:
        """Watch the first of these, and no others."""
        wanted = list(dict.fromkeys(folders))[:MOST_WATCHES]
        self._wanted = frozenset(wanted)
        if host.MACOS:
            wanted = _streams_for(wanted)
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for folder, watch in list(self._watches.items()):
            if folder not in wanted or watch not in alive:
                with suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(folder))
        self.problem = ""
        for folder in wanted:
            try:
                if folder not in self._watches:
                    # FSEvents always sends the whole tree. If watchdog dropped the deep events, it would
                    # drop a new child folder too, and the storm guard would not see what they cost.
                    self._watches[folder] = self._observer.schedule(
                        self, folder, recursive=host.MACOS, event_filter=_CHANGES
                    )
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            except (OSError, RuntimeError) as error:
                self.problem = f"polling instead of watching: {cause(error)}"
                return

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._lost()
            return
        if event.src_path:
            self._changed(self._child_of_watched(os.fsdecode(event.src_path)))
        if event.dest_path:
            self._changed(self._child_of_watched(os.fsdecode(event.dest_path)))

    def _child_of_watched(self, path: str) -> str:
        """Return the path, or for a deep one the folder above it that lies directly in a watched folder."""
        for folder in upwards(path):
            if folder in self._wanted or parent(folder) in self._wanted:
                return folder
        return path

    def close(self) -> None:
        self._observer.stop()
        self._sign.close()


def _streams_for(folders: Sequence[str]) -> list[str]:
    """Return the outermost folders, as far as descriptors last. A stream covers all that is below it."""
    wanted, streams, descriptors = PathSet(folders), [], 0
    tops = (
        top for folder in folders for top in upwards(folder) if top in folders and wanted.is_outermost(top)
    )
    for top in dict.fromkeys(tops):
        descriptors += top.count("/") + 4  # it, each folder above it, and the stream's own
        if descriptors > _MOST_DESCRIPTORS:
            break
        streams.append(top)
    return streams


def _observer() -> BaseObserver:
    """Return watchdog's observer. On macOS it passes over dropped events, so ours reports them."""
    try:
        from watchdog.observers.fsevents import FSEventsEmitter
    except ImportError:
        return Observer()

    class Emitter(FSEventsEmitter):
        def queue_events(self, timeout: Any, batch: list[Any]) -> None:  # type: ignore[override]
            if any(event.must_scan_subdirs for event in batch):  # set whoever dropped them
                self.queue_event(events.EventsLostEvent(self.watch.path))
            super().queue_events(timeout, batch)

    return BaseObserver(Emitter)
