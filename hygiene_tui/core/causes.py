"""Name the causes of a disk's change or use: the few files and folders that hold most of it."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from os.path import commonpath

from hygiene_tui.core.facts.space import HeldOpen, Level, Volume, Writer
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskChange, DiskScan, DiskUsage, Measure
from hygiene_tui.core.growth import ScanDifference, summed
from hygiene_tui.core.paths import PathSet, name_of, overlap, within
from hygiene_tui.core.rules.file_rules import MODEL_FOLDER
from hygiene_tui.core.sizes import LEAST_SIZE, RECENTLY, Node, children_of
from hygiene_tui.core.units import HOUR, MB

# A child is named by itself if it holds this share of what is left of its folder. So a group of equals
# stays one cause, and so does a new folder, unless one thing in it is nearly all.
_SHARE_OF_TOP, _SHARE_OF_FOLDER, _SHARE_OF_WHOLE = 0.05, 0.25, 0.8
_REAL_SHARE = 0.1  # of a shortage
_MANY_WORKTREES = 3  # new worktrees
_LEAST_ENTRIES = 50
RUNAWAY = 10 * MB  # a smaller file's rate is most often a passing burst
_MOST_FINDINGS = 20  # inside the roots, and as many outside


@dataclass(frozen=True, slots=True)
class Clues:
    """What is known about a disk besides its sizes."""

    repositories: Mapping[str, str]  # of the linked worktrees, by path
    in_roots: PathSet
    writers: Sequence[Writer] = ()
    held_open: Sequence[HeldOpen] = ()


def change_between(then: DiskScan, now: DiskScan, difference: ScanDifference, clues: Clues) -> DiskChange:
    """Return the change in used space, split into its causes."""
    found = list(
        _in_tree(now, Measure.GROWTH, difference.own, difference.known, difference.is_new_or_gone, clues)
    )
    for path in now.deleted.keys() | then.deleted.keys():
        grew = now.deleted.get(path, 0) - then.deleted.get(path, 0)
        found.append(_deleted(now, path, Measure.GROWTH, grew, clues))
    if now.containers is not None and then.containers is not None:
        found.append(_containers(now, Measure.GROWTH, now.containers - then.containers))
    named = _with_writers([cause for cause in found if abs(cause.bytes) >= LEAST_SIZE], now, clues)
    scattered = sum(cause.bytes for cause in found) - sum(cause.bytes for cause in named)
    named.sort(key=lambda cause: (-_bytes_in_an_hour(cause), cause.path))
    if abs(scattered) >= LEAST_SIZE:
        named.append(Cause(path=now.mount, kind=CauseKind.SCATTERED, measure=Measure.GROWTH, bytes=scattered))
    used_change = now.used - then.used if then.used else then.free - now.free
    return DiskChange(
        since=then.time,
        used_change=used_change,
        unexplained=used_change - sum(cause.bytes for cause in named),
        causes=tuple(named),
        by_path=summed(difference.own, difference.known),
    )


def findings(scan: DiskScan, change: DiskChange | None, volume: Volume, clues: Clues) -> tuple[Cause, ...]:
    """Return the places that explain the disk, the likeliest cause of a shortage first.

    That is what grew; or, if growth is no real share of the shortage, what was written lately or is biggest.
    """
    if volume.out_of_inodes:
        return _distinct(_by_amount(scan, Measure.ENTRIES, lambda node: node.entries, clues))
    if change:
        grown = [cause for cause in change.causes if cause.kind is not CauseKind.SCATTERED]
        grown.append(
            Cause(path="", kind=CauseKind.UNEXPLAINED, measure=Measure.GROWTH, bytes=change.unexplained)
        )
    else:
        grown = _with_writers([], scan, clues)
    grown = sorted(
        (cause for cause in grown if _bytes_in_an_hour(cause) >= LEAST_SIZE),
        key=_bytes_in_an_hour,
        reverse=True,
    )
    written = _by_amount(scan, Measure.WRITTEN, lambda node: node.fresh, clues)
    biggest = _by_amount(scan, Measure.SIZE, lambda node: node.size, clues)
    shortage = max(0, volume.low - volume.free)
    first = biggest[:1]
    for candidates in (written, grown):
        to_beat = min(shortage, first[0].bytes if first else 0)
        if candidates and _bytes_in_an_hour(candidates[0]) >= _REAL_SHARE * to_beat:
            first = candidates[:1]
    return _distinct([*first, *grown, *written, *biggest])


def culprit(usage: DiskUsage | None, volume: Volume) -> Cause | None:
    """Return the cause of the disk's shortage. A green disk has none."""
    if usage is None or volume.level is Level.OK:
        return None
    return next(iter(usage.findings), None)


def _bytes_in_an_hour(cause: Cause) -> float:
    """Return its bytes as they will be in an hour, so that what is growing now comes first.

    What is unexplained counts for little, since a place that can be named is of more use.
    """
    if cause.kind is CauseKind.UNEXPLAINED:
        return cause.bytes * _REAL_SHARE
    return cause.bytes + (cause.rate * HOUR if cause.node.size >= RUNAWAY else 0)


def _by_amount(
    scan: DiskScan, measure: Measure, amount_of: Callable[[Node], int], clues: Clues
) -> list[Cause]:
    def is_new(path: str) -> bool:
        return measure is Measure.WRITTEN and scan.time - scan.nodes[path].born < RECENTLY

    own = {path: amount_of(node) for path, node in scan.nodes.items() if amount_of(node)}
    found = list(_in_tree(scan, measure, own, scan.nodes, is_new, clues))
    if measure is not Measure.ENTRIES:
        found += (_deleted(scan, path, measure, size, clues) for path, size in scan.deleted.items())
    if measure is Measure.SIZE and scan.containers:
        found.append(_containers(scan, measure, scan.containers))
    notable = (cause for cause in found if cause.bytes >= _least(measure))
    return sorted(notable, key=lambda cause: (-cause.bytes, cause.path))


def _in_tree(
    scan: DiskScan,
    measure: Measure,
    own: Mapping[str, int],
    known: Container[str],
    is_new: Callable[[str], bool],
    clues: Clues,
) -> Iterator[Cause]:
    """Yield causes whose bytes add up to all that is in `own`."""
    new_worktrees = defaultdict[str, list[str]](list)
    for path, repository in clues.repositories.items():
        if path in scan.nodes and is_new(path):
            new_worktrees[repository].append(path)
    for repository, paths in new_worktrees.items():
        if len(paths) >= _MANY_WORKTREES:
            members = PathSet(paths)
            rest = {path: amount for path, amount in own.items() if not members.above(path)}
            yield _new_worktrees(scan, measure, sum(own.values()) - sum(rest.values()), repository, paths)
            own = rest

    def share_to_leave(folder: str) -> float:
        if MODEL_FOLDER.fullmatch(name_of(folder)):  # its files are named by their hashes
            return math.inf
        if measure is Measure.SIZE:  # a folder is named whole, unless it holds several tasks
            is_whole = bool(clues.in_roots.above(folder)) or not clues.in_roots.below(folder)
        else:
            is_whole = is_new(folder)
        return _SHARE_OF_WHOLE if is_whole else _SHARE_OF_FOLDER

    for path, amount, is_rest in _split(own, known, share_to_leave, _least(measure)):
        node = scan.totals.get(path, Node())
        yield Cause(
            path=path,
            kind=CauseKind.FILE if node.is_file else CauseKind.FOLDER,
            measure=measure,
            bytes=amount,
            node=node,
            is_rest=is_rest,
            is_in_root=bool(clues.in_roots.above(path) if is_rest else clues.in_roots.touching(path)),
        )


def _split(
    own: Mapping[str, int], known: Container[str], share_to_leave: Callable[[str], float], least: int
) -> Iterator[tuple[str, int, bool]]:
    """Yield each place with its amount, and whether that is only the rest of a folder."""
    net = summed(own, known)
    # A gain and a loss in one folder must not hide each other.
    gross = summed({path: abs(amount) for path, amount in own.items()}, known)
    children = children_of(gross)
    tops = children.get("", [])
    waiting = [(top, _SHARE_OF_TOP) for top in tops]
    while waiting:
        path, share = waiting.pop()
        left, amount = gross[path], net[path]
        for child in sorted(children.get(path, ()), key=lambda child: (-gross[child], child)):
            if gross[child] < max(least, share * left):
                break
            waiting.append((child, share_to_leave(child)))
            left, amount = left - gross[child], amount - net[child]
        yield path, amount, left < gross[path]


def _new_worktrees(scan: DiskScan, measure: Measure, amount: int, repository: str, paths: list[str]) -> Cause:
    """Its path is the folder that holds them; or their repository, if that folder holds it too."""
    folder = commonpath(paths)
    return Cause(
        path=repository if within(repository, folder) else folder,
        kind=CauseKind.WORKTREES,
        measure=measure,
        bytes=amount,
        node=reduce(Node.plus, (scan.totals[path] for path in paths), Node()),
        is_in_root=True,
        repository=repository,
        worktrees=tuple(sorted(paths)),
    )


def _deleted(scan: DiskScan, path: str, measure: Measure, amount: int, clues: Clues) -> Cause:
    return Cause(
        path=path,
        kind=CauseKind.DELETED,
        measure=measure,
        bytes=amount,
        node=Node(scan.deleted.get(path, 0), files=1, entries=1),
        is_in_root=bool(clues.in_roots.above(path)),
        processes=tuple((file.pid, file.name) for file in clues.held_open if file.path == path),
    )


def _containers(scan: DiskScan, measure: Measure, amount: int) -> Cause:
    node = Node(scan.containers or 0)
    return Cause(
        path="", kind=CauseKind.CONTAINERS, measure=measure, bytes=amount, node=node, is_in_root=True
    )


def _with_writers(causes: list[Cause], scan: DiskScan, clues: Clues) -> list[Cause]:
    """Return the causes with the rates and processes that write there.

    A big growing file that lies in none becomes one, with no bytes: its growth is not known yet.
    """
    causes = list(causes)
    for writer in clues.writers:
        holding = (index for index, cause in enumerate(causes) if _holds(cause, writer))
        index = next(holding, len(causes))
        if index == len(causes):
            if writer.size < RUNAWAY:
                continue
            causes.append(_being_written(writer, scan, clues))
        process = [(writer.pid, writer.name)] if writer.pid else []
        causes[index] = replace(
            causes[index],
            rate=causes[index].rate + writer.rate,
            processes=tuple(dict.fromkeys([*causes[index].processes, *process])),
        )
    return causes


def _being_written(writer: Writer, scan: DiskScan, clues: Clues) -> Cause:
    if writer.deleted:
        return _deleted(scan, writer.path, Measure.GROWTH, 0, clues)
    node = scan.totals.get(writer.path) or Node(writer.size, 1, 1, writer.size, scan.time, is_file=True)
    return Cause(
        path=writer.path,
        kind=CauseKind.FILE if node.is_file else CauseKind.FOLDER,
        measure=Measure.GROWTH,
        bytes=0,
        node=node,
        is_in_root=bool(clues.in_roots.above(writer.path)),
    )


def _holds(cause: Cause, writer: Writer) -> bool:
    if writer.deleted != (cause.kind is CauseKind.DELETED) or cause.kind is CauseKind.CONTAINERS:
        return False
    if cause.is_rest:
        return writer.path == cause.path
    return any(within(writer.path, path) for path in cause.worktrees or [cause.path])


def _distinct(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """Return the first causes inside the roots and outside, less each that an earlier one tells of."""
    kept: list[Cause] = []
    room = {True: _MOST_FINDINGS, False: _MOST_FINDINGS}
    for cause in causes:
        if room[cause.is_in_root] and not any(_repeats(cause, earlier) for earlier in kept):
            kept.append(cause)
            room[cause.is_in_root] -= 1
    return tuple(kept)


def _repeats(cause: Cause, earlier: Cause) -> bool:
    if (cause.kind, cause.path) == (earlier.kind, earlier.path):
        return True
    if cause.measure is earlier.measure:  # they are parts of one sum
        return False
    return any(overlap(path, other) for path in _places(cause) for other in _places(earlier))


def _places(cause: Cause) -> Sequence[str]:
    """Return the files and folders that it stands for whole."""
    if cause.kind in (CauseKind.FILE, CauseKind.FOLDER) and not cause.is_rest:
        return [cause.path]
    return cause.worktrees


def _least(measure: Measure) -> int:
    return _LEAST_ENTRIES if measure is Measure.ENTRIES else LEAST_SIZE
