"""The biggest projects of a disk over time, for the chart."""

from dataclasses import dataclass
from heapq import nlargest

from hygiene_tui.core.facts.space import Sample
from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.projects import owners
from hygiene_tui.engine.usage import size_store


@dataclass(frozen=True, slots=True)
class ProjectHistory:
    key: str
    name: str
    samples: tuple[Sample, ...]  # the last is the present size


def biggest_projects(context: Context, snapshot: Snapshot, scan: DiskScan, most: int) -> list[ProjectHistory]:
    """A stored scan names only its biggest projects, so one has no samples from while it was smaller."""
    stored = size_store(context.scope).project_sizes(scan.mount)
    names = {project.key: project.name for project in owners(snapshot.found).found}
    return [
        ProjectHistory(
            key,
            names.get(key, key),
            (
                *((when, sizes[key]) for when, sizes in stored if key in sizes),
                (scan.time, scan.projects[key]),
            ),
        )
        for key in nlargest(most, scan.projects, key=scan.projects.__getitem__)
    ]
