"""What a walk is asked to do. With only a `top`, it measures that folder and nothing more."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hygiene_tui.core.facts.walk import PathRole
from hygiene_tui.core.tools.ecosystem import Proof, Rule
from hygiene_tui.system.classifier import LogPlace


@dataclass(frozen=True, slots=True)
class NodeOptions:
    """Asks for the nodes of the tree of sizes: each file and folder that is big enough."""

    fresh_after: float  # the bytes of files written since then are also counted on their own
    always_kept: frozenset[str] = frozenset()  # the tops of other walks, which stay nodes at any size


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    """Which paths a walk measures on their own, as parts of its tree."""

    scratch: bool
    top_may_be_scratch: bool
    extra_rules: tuple[Rule, ...]  # for scratch, from the configuration
    checkouts: bool
    worktrees_age_alone: bool  # work in a worktree is no activity of the checkout around it
    every_file: bool
    log_place: LogPlace | None  # if set, each of those files is tested for being a log there
    recorded: Mapping[str, PathRole]  # folders whose role our own records give
    session_scratch: frozenset[str]  # those of them that are a session's scratch


@dataclass(frozen=True, slots=True)
class Protection:
    """What protects a path, besides a keep marker in or above it."""

    pattern: str  # the configuration's `protect`, as a regular expression
    other_paths: tuple[tuple[str, str], ...]  # the top or a part of it, and its path through a bind mount


@dataclass(frozen=True, slots=True, kw_only=True)
class Proving:
    """How a walk proves scratch. A scan only estimates; a recheck hashes, and reads recipes."""

    top_proof: Proof | None  # holds for the top as a whole
    top_rule: Rule | None = None  # if the top is itself one piece of scratch
    top_is_cache: bool  # then the environments in it get no recipe
    rechecked_item: str  # its path; empty in a scan
    purge_started: float  # the rechecks that have the same value share their hashes
    caches: Mapping[str, tuple[str, ...]]  # the folders that installs are checked against, by cache


@dataclass(frozen=True, slots=True)
class Inspection:
    """Asks a walk to say what it meets, which is done only in a root."""

    wanted: Wanted
    protection: Protection
    proving: Proving

    @property
    def is_of_deferred_folder(self) -> bool:
        """Whether a scan has deferred this dependency folder to a walk of its own.

        Roots may nest, and then the walks of all that are around the folder share that one.
        """
        return self.proving.top_rule is not None and not self.proving.rechecked_item

    @property
    def defers_dependencies(self) -> bool:
        return self.proving.top_rule is None and not self.proving.rechecked_item


@dataclass(frozen=True, slots=True)
class WalkRequest:
    top: str
    mounts: frozenset[str] = frozenset()  # mount points below the top, which are noted and not entered
    closed: frozenset[str] = frozenset()  # paths that are neither entered nor counted
    top_level_only: bool = False  # count only the files that lie directly in the top
    name_pattern: str = ""  # with `top_level_only`, a regular expression for the files that count
    recent_after: float = math.inf  # folders with a file written since then are listed in `Tree.recent`
    folder_times: Mapping[str, float] = field(
        default_factory=dict
    )  # mtimes before a purge of ours moved them
    nodes: NodeOptions | None = None
    inspection: Inspection | None = None
    made: float = field(default_factory=time.monotonic)  # a helper reuses a reading only within one walk

    def of_scratch(self, path: str, rule: Rule | None) -> "WalkRequest":
        """Return the request for one piece of scratch in this walk. With its `rule`, it is also proven."""
        assert self.inspection
        inspection = replace(
            self.inspection,
            wanted=replace(self.inspection.wanted, scratch=False, every_file=False),
            proving=replace(self.inspection.proving, top_rule=rule, top_proof=rule.proof if rule else None),
        )
        return replace(self, top=path, name_pattern="", inspection=inspection)
