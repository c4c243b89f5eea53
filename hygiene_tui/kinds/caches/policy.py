"""The verdict on one cache, and the facts that it rests on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.policy import common_objections
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.installs import WORKTREE_TRASH
from hygiene_tui.core.tools.node import BROWSER_PROFILE, PLAYWRIGHT
from hygiene_tui.core.units import MB

KIND = "caches"
PROGRAM = "program"  # the field that names the tool which cleans it


class Presence(Enum):
    THERE = auto()
    GONE = auto()
    UNKNOWN = auto()  # as on a disk that is not mounted


@dataclass(frozen=True, slots=True)
class Workspace:
    path: str
    presence: Presence


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheFacts:
    cache: Cache
    is_repository: bool = False
    staying: tuple[str, ...] = ()  # names in it that its tool is not known to make
    going: tuple[str, ...] = ()  # if there are such, the paths of the others
    program: str = ""  # the tool that cleans it; empty if the folder is removed
    program_is_missing: bool = False
    stays: int = 0  # bytes that the tool leaves, besides those with a hard link elsewhere
    cloned: int = 0  # bytes that projects may hold as clones
    why_wanted: str = ""  # of a program's version: it is the newest, or something points to it
    lock: str = ""  # a file that says that the version runs
    workspace: Workspace | None = None


def judge_cache(unit: IndexedUnit, facts: CacheFacts) -> Item:
    cache, top = facts.cache, unit.top
    limit = unit.idle_limits.for_caches()
    if limit is None:
        limit = unit.limit
    item = unit.item(
        kind=KIND,
        item_type=ItemType.STORE,
        rule=cache.name,
        target=top,
        task=top,
        objections=_objections(top.path, facts),
        newest=top.newest,
        limit=limit,
        age_objections=_age_objections(unit, facts, limit),
        way_back=_way_back(top.path, cache),
        loss=_loss(facts),
        row_group=unit.root.path if cache.versions else "",
    )
    fields = []
    if facts.program:
        fields.append((PROGRAM, facts.program))
    if facts.cloned >= MB:
        text = f"projects may share {words.size(facts.cloned)} of it, which pruning does not free"
        fields.append(("clones", text))
    if facts.staying:
        fields.append(("stays", words.some(facts.staying)))
    item = with_proof(unit, item, top)
    return replace(
        item,
        members=facts.going,
        depth=-1 if cache.proves_installs else 0,
        fields=tuple(fields),
        footprint=replace(
            item.footprint, linked=min(item.size, item.footprint.linked + facts.stays + facts.cloned)
        ),
    )


def _way_back(path: str, cache: Cache) -> str | None:
    if cache is WORKTREE_TRASH:
        return words.command(("hygiene", "restore", path))
    if _is_profile(path, cache):
        return None
    return cache.way_back or None


def _loss(facts: CacheFacts) -> Loss | None:
    if facts.cache is WORKTREE_TRASH:  # so that the root around it lets it be marked; no plan takes it
        return Loss.LEAK
    if facts.cache.caution or facts.program_is_missing:
        return None
    if facts.workspace:
        return Loss.LEAK if facts.workspace.presence is Presence.GONE else Loss.MAIN_DEPENDENCIES
    return Loss.PACKAGE_CACHE if facts.cache.proves_installs else Loss.CACHE


def _is_profile(path: str, cache: Cache) -> bool:
    return cache is PLAYWRIGHT and bool(BROWSER_PROFILE.fullmatch(name_of(path)))


def _objections(path: str, facts: CacheFacts) -> Iterator[Objection]:
    if facts.is_repository:
        yield review(Code.UNEXPLAINED, "holds .git, which its tool does not make")
    if facts.why_wanted:
        yield keep(Code.INSTALLED, facts.why_wanted)
    if facts.lock:
        yield keep(Code.IN_USE, f"a process has locked it ({facts.lock})")
    if facts.workspace and facts.workspace.presence is Presence.UNKNOWN:
        text = f"cannot tell whether its workspace {facts.workspace.path} is gone; is its disk mounted?"
        yield keep(Code.PROBE_FAILED, text)
    if _is_profile(path, facts.cache):
        yield keep(Code.LOGINS, "a browser profile, which holds logins")
    elif facts.cache.caution:
        yield review(Code.MAY_NOT_RETURN, facts.cache.caution)


def _not_owned(facts: CacheFacts) -> Objection:
    workspace = facts.workspace
    if workspace and workspace.presence is Presence.GONE:
        return review(Code.NOT_OWNED, f"its workspace {workspace.path} is gone; mark it to clear it")
    if workspace:  # naming it voids an approval from when it was gone
        return review(Code.NOT_OWNED, f"the build of {workspace.path}; mark it to clear it", workspace.path)
    what = "an older version" if facts.cache.versions else "a cache"
    return review(Code.NOT_OWNED, f"{what}: mark it to clear it")


def _age_objections(unit: IndexedUnit, facts: CacheFacts, limit: float) -> Iterator[Objection]:
    """Yield the objection to its age or, where it never expires, to deleting it unattended."""
    if facts.cache.caution or facts.why_wanted:  # `_objections` has said more
        return
    if not facts.cache.expires:
        yield _not_owned(facts)
        return
    if unit.config.cache_age is None:
        text = "a cache: mark it to clear it, or set [caches] max_age to clear it unattended"
        if facts.program_is_missing:
            text = f"only {facts.program} may clear it; put {facts.program} on the PATH, then mark it"
        yield review(Code.NOT_OWNED, text)
        return
    for objection in common_objections.age_objections(unit.top.newest, limit, unit.world.now):
        if objection.code == Code.ACTIVE:  # every install writes to it, so only a process shows use
            yield review(Code.TOO_YOUNG, f"just written, under the {words.span(limit)} limit")
        else:
            yield objection
