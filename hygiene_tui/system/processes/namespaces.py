"""Containers and sandboxes have their own mounts, and so other paths for our files. Linux only."""

from collections.abc import Iterator

from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.paths import rebased, within
from hygiene_tui.system import host, volumes


class NamespaceView:
    """Another mount namespace, in our terms."""

    def __init__(self, theirs: list[Mount], ours: list[Mount]) -> None:
        self._theirs, self._ours = Mounts({mount.path: mount for mount in theirs}), ours
        self._added = set(theirs) - set(ours)
        # Our folders that it has bound. A whole filesystem says nothing about what is used in it.
        self.bound = [
            path for mount in self._added if mount.source != "/" for path in self._here(mount, mount.path)
        ]

    def our_paths(self, path: str) -> Iterator[str]:
        """Our other paths for what its processes call `path`."""
        if (mount := self._theirs.holding(path)) in self._added:
            yield from self._here(mount, path)

    def _here(self, mount: Mount, path: str) -> Iterator[str]:
        on_disk = rebased(path, mount.path, mount.source)
        for own in self._ours:
            if own.device == mount.device and within(on_disk, own.source):
                yield rebased(on_disk, own.source, own.path)


class MountNamespaces:
    """The mount namespaces of other processes. Each is read once, so make a new one for each look."""

    def __init__(self) -> None:
        table = volumes.mount_table("self")
        self._ours = volumes.parse_mounts(table)
        self._by_table: dict[str, NamespaceView | None] = {table: None, "": None}
        self._by_name: dict[str, NamespaceView | None] = {host.read_link("/proc/self/ns/mnt"): None}

    def of(self, pid: int) -> NamespaceView | None:
        """Return the process's view, or None if it is in our own namespace."""
        # Only root may read the name of another user's namespace, but anyone may read its mounts.
        name = host.read_link(f"/proc/{pid}/ns/mnt")
        if name and name in self._by_name:
            return self._by_name[name]
        table = volumes.mount_table(pid)
        if table not in self._by_table:
            self._by_table[table] = NamespaceView(volumes.parse_mounts(table), self._ours)
        if table:
            self._by_name[name] = self._by_table[table]
        return self._by_table[table]
