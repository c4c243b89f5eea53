"""What the guard deleted and a local snapshot of macOS still holds. It counts as room that is on its way."""

from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.units import DAY
from hygiene_tui.store.guard import Held
from hygiene_tui.system import host, macos


def newly_held(report: Report, volume: Volume, now: float) -> Iterator[Held]:
    """Yield what df should have shown and did not, unless the disk is known to have no snapshot.

    The report is of this disk alone, and `volume` is from before it.
    """
    deleted = sum(result.frees for result in report.having(Outcome.DELETED))
    missing = min(deleted, report.estimate.high) - max(0, report.freed)
    if host.LINUX or missing <= report.estimate.slack:
        return
    if (snapshots := macos.local_snapshots(volume.mount)) != ():
        yield Held(volume.mount, missing, now, volume.usage.purgeable or 0, snapshots)


def is_still_held(held: Held, now: float) -> bool:
    """Return whether a snapshot of that time is left. Where that is unknown: Time Machine's last a day."""
    present = macos.local_snapshots(held.mount)
    if present is None or held.snapshots is None:
        return present != () and 0 <= now - held.time < DAY
    return not set(held.snapshots).isdisjoint(present)


def on_its_way(every: Sequence[Held], volume: Volume) -> int:
    """Return the held bytes of that disk, less those that macOS has since come to count as purgeable."""
    if not (own := [held for held in every if held.mount == volume.mount]):
        return 0
    counted = max(0, (volume.usage.purgeable or 0) - own[0].purgeable)
    return max(0, sum(held.size for held in own) - counted)


def about_held(mount: str, size: int) -> str:
    return words.printable(
        f"A local snapshot of {mount} still holds {words.size(size)} that the guard deleted."
        " The guard counts that as freed, and takes nothing in its place."
    )
