"""The configuration as values, and the folders that the environment gives us."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.core.roots import Root
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.core.units import HOUR


@dataclass(frozen=True, slots=True)
class Places:
    """The folders that the environment gives us."""

    home: str
    config: str
    state: str
    runs: str
    temp: str
    cache: str
    cwd: str
    env: Mapping[str, str] = field(repr=False, compare=False)

    @property
    def config_file(self) -> str:
        return f"{self.config}/config.toml"


@dataclass(frozen=True, slots=True)
class Config:
    """What `config.toml` says. `reader.py` maps its keys to these fields."""

    roots: tuple[Root, ...] = ()
    protect: tuple[str, ...] = ()
    low: int | None = None
    critical: int | None = None
    extra_rules: tuple[Rule, ...] = ()
    worktree_age: float | None = None  # None: the default
    merged_worktree_age: float | None = None  # None: a merged worktree waits like any other
    cache_age: float | None = None  # None: caches are never deleted unattended
    presets: bool = True
    skipped_presets: tuple[str, ...] = ()
    purge_transcripts: bool = False
    containers: bool | None = None  # None: off, but nobody has said so
    container_age: float | None = None  # None: the default
    alert_command: tuple[str, ...] = ()
    alert_desktop: bool = True
    guard: bool = False
    guard_min_idle: float = HOUR
    variables: tuple[str, ...] = ()  # those that its paths depend on
