"""The mount table: which filesystem holds a path, and by which other paths bind mounts show it."""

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

    def with_mount(self, mount: Mount) -> "Mounts":
        return Mounts({**self.by_path, mount.path: mount}, self._firmlinks)

    def holding(self, path: str) -> Mount:
        return self.by_path.get(self.paths.above(path) or "/") or Mount("/", "", "")

    def filesystem(self, path: str) -> Mount:
        """Return the widest mount of the path's filesystem, so that bind mounts count as one disk."""
        own = self.holding(path)
        return self._widest.get(own.device, own)

    def other_paths(self, path: str) -> list[str]:
        """Return the other paths of the same file, through bind mounts."""
        if not self._aliases:
            return []
        return [
            rebased(path, folder, alias)
            for folder in upwards(path)
            for alias in self._aliases.get(folder, ())
        ]

    def shown_elsewhere(self, folder: str) -> list[tuple[str, str]]:
        """Return pairs of the folder, or something in it, and another path to the same."""
        inside = (path for path in self._aliased.below(folder) if path != folder)
        return [
            *((folder, other) for other in self.other_paths(folder)),
            *((path, alias) for path in inside for alias in self._aliases[path]),
        ]

    @cached_property
    def _aliased(self) -> PathSet:
        return PathSet(self._aliases)

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        aliases: dict[str, set[str]] = {}
        for here, there in (*self._binds(), *self._firmlinks):
            aliases.setdefault(here, set()).add(there)
            aliases.setdefault(there, set()).add(here)
        return {path: sorted(others) for path, others in aliases.items()}

    def _binds(self) -> Iterator[tuple[str, str]]:
        """Yield each mount point, with where another mount shows the same folder."""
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
