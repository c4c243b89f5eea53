"""Which processes hold which paths."""

from collections.abc import Iterable
from dataclasses import dataclass

from hygiene_tui.core.paths import PathSet


@dataclass(frozen=True, slots=True)
class Use:
    """A process's hold on a path."""

    path: str
    pid: int
    name: str
    how: str  # "open in", "the working folder of", ...
    ours: bool = False  # this process, or one of its ancestors

    def __str__(self) -> str:
        return f"{self.how} {self.name}, pid {self.pid}"


class Uses:
    def __init__(self, uses: Iterable[Use] = (), error: str = "") -> None:
        self.error = error
        self.every = tuple(uses)
        self._by_path: dict[str, list[Use]] = {}
        for use in self.every:
            self._by_path.setdefault(use.path, []).append(use)
        self._paths = PathSet(self._by_path)

    def inside(self, folder: str) -> list[Use]:
        return [use for path in self._paths.below(folder) for use in self._by_path[path]]
