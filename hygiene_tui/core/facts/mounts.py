"""The mount table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hygiene_tui.core.paths import PathSet, rebased, upwards


@dataclass(frozen=True, slots=True)
class Mount:
    path: str
    fstype: str
    device: str
    source: str = "/"  # the folder of its filesystem that it shows
    is_windows_drive: bool = False  # C:, as WSL shows it


class Mounts:
    def __init__(self, by_path: Mapping[str, Mount], firmlinks: Sequence[tuple[str, str]] = ()) -> None:
        self._firmlinks = firmlinks
        self.by_path = by_path
        self.paths = PathSet(by_path)
        widest_last = sorted(
            by_path.values(), key=lambda mount: (len(mount.source), len(mount.path)), reverse=True
        )
        self._widest = {mount.device: mount for mount in widest_last}

    def holding(self, path: str) -> Mount:
        return self.by_path.get(self.paths.above(path) or "/") or Mount("/", "", "")

    def filesystem(self, path: str) -> Mount:
        """Return the widest mount of the path's filesystem, so that bind mounts count as one disk."""
        own = self.holding(path)
        return self._widest.get(own.device, own)

    def other_paths(self, path: str) -> list[str]:
        """Return the other paths of the same file, through bind mounts."""
        if not self._twins:
            return []
        return [rebased(path, each, twin) for each in upwards(path) for twin in self._twins.get(each, ())]

    def shown_elsewhere(self, folder: str) -> list[tuple[str, str]]:
        """Return pairs of the folder, or something in it, and another path to the same."""
        inside = (each for each in self._twinned.below(folder) if each != folder)
        return [
            *((folder, other) for other in self.other_paths(folder)),
            *((each, twin) for each in inside for twin in self._twins[each]),
        ]

    @cached_property
    def _twinned(self) -> PathSet:
        return PathSet(self._twins)

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        twins: dict[str, set[str]] = {}
        for one, other in (*self._binds(), *self._firmlinks):
            twins.setdefault(one, set()).add(other)
            twins.setdefault(other, set()).add(one)
        return {path: sorted(others) for path, others in twins.items()}

    def _binds(self) -> Iterator[tuple[str, str]]:
        """Each mount point, with where another mount shows the same folder."""
        showing: dict[tuple[str, str], list[Mount]] = {}
        for mount in self.by_path.values():
            showing.setdefault((mount.device, mount.source), []).append(mount)
        for mount in self.by_path.values():
            for folder in upwards(mount.source):
                for wider in showing.get((mount.device, folder), ()):
                    path = rebased(mount.source, folder, wider.path)
                    # Another filesystem may be mounted over it.
                    if path != mount.path and self.holding(path).device == mount.device:
                        yield mount.path, path
