"""A snapshot as Prometheus metrics. No label names a task, so the number of series is bounded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.sessions import SessionKind
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import bytes_by_task, bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.report import Authority, Outcome, Report
from hygiene_tui.core.roots import Origin, Root
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.projects import Project, owners

_MOST_ROOTS, _MOST_PROJECTS = 50, 20
_Series = dict[tuple[str, ...], float]


def _gauge(name: str, help: str, labels: tuple[str, ...], series: _Series) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"hygiene_{name}", help, labels=labels)
    for values, number in series.items():
        family.add_metric([words.printable(value) for value in values], number)
    return family


def _single(name: str, help: str, value: float) -> GaugeMetricFamily:
    """Return a gauge with no labels."""
    return _gauge(name, help, (), {(): value})


@dataclass(frozen=True, eq=False)
class Metrics(Collector):
    snapshot: Snapshot
    purges: Sequence[Report]  # from the journal, the oldest first
    purge_ran: float | None  # when one last ran, even if it found nothing
    is_guarded: bool
    failed_jobs: Mapping[str, bool]  # for each scheduled job, whether its last run failed

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._volumes()
        yield from self._roots()
        yield from self._projects()
        yield from self._agents()
        yield from self._guard()
        failed: _Series = {(name,): has_failed for name, has_failed in self.failed_jobs.items()}
        yield _gauge("schedule_failed", "1 if the scheduled job's last run failed.", ("name",), failed)
        yield from self._counts()
        yield from self._last_purge()

    def _volumes(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, help: str, read: Callable[[Volume], int]) -> GaugeMetricFamily:
            series: _Series = {(volume.mount,): read(volume) for volume in self.snapshot.volumes}
            return _gauge(f"volume_{name}", help, ("mount",), series)

        yield gauge(
            "free_bytes", "Space available. On macOS, purgeable space counts.", lambda disk: disk.free
        )
        yield gauge("size_bytes", "Size of the filesystem.", lambda disk: disk.usage.total)
        yield gauge("low_threshold_bytes", "Free space under which the disk is low.", lambda disk: disk.low)
        yield gauge(
            "critical_threshold_bytes", "Free space under which it is critical.", lambda disk: disk.critical
        )
        yield gauge(
            "level", "0 ok, 1 low, 2 critical (also when out of inodes).", lambda disk: disk.level.severity
        )

    def _counts(self) -> Iterator[GaugeMetricFamily]:
        snapshot = self.snapshot
        trees, sessions = snapshot.found.worktrees, snapshot.sessions
        verdicts = Counter(tree.verdict for tree in trees)
        by_verdict: _Series = {(verdict,): verdicts[verdict] for verdict in Verdict}
        yield _gauge("worktrees", "Linked worktrees.", ("verdict",), by_verdict)
        kinds = Counter(session.kind for session in sessions)
        yield _gauge("sessions", "Sessions.", ("kind",), {(kind,): kinds[kind] for kind in SessionKind})
        yield _single("worktrees_dirty", "Worktrees with changes.", sum(tree.git.dirty for tree in trees))
        yield _single("worktrees_stale", "Worktrees past their limit.", sum(tree.stale for tree in trees))
        abandoned = sum(session.state == RunState.ABANDONED for session in sessions)
        yield _single("runs_abandoned", "Runs whose wrapper died.", abandoned)
        held_open = sum(file.size for file in snapshot.held_open)
        yield _single("held_open_bytes", "Deleted, but still open.", held_open)
        yield _single("warnings", "What the scan could not read.", len(snapshot.warnings))
        yield _single("last_scan_timestamp_seconds", "When this was measured.", snapshot.now)

    def _last_purge(self) -> Iterator[GaugeMetricFamily]:
        ran, freed, failures = self.purge_ran or 0, 0, 0
        # The guard's work must not hide that the weekly purge is overdue.
        if purges := [purge for purge in self.purges if purge.by != Authority.GUARD]:
            last = purges[-1]
            ran, freed, failures = max(ran, last.started), last.freed, len(last.having(Outcome.FAILED))
        yield _single("last_purge_timestamp_seconds", "When a purge last ran; 0 if never.", ran)
        yield _single("last_purge_freed_bytes", "The df delta of the last purge with items.", freed)
        yield _single("last_purge_failures", "Items that it failed on.", failures)

    def _projects(self) -> Iterator[GaugeMetricFamily]:
        """Projects go by name, which is the same on every host, where their paths are not."""
        named = defaultdict[str, list[Project]](list)
        for project in owners(self.snapshot.found).projects(self.snapshot):  # the biggest first
            name = words.printable(project.name)
            named[name if name in named or len(named) < _MOST_PROJECTS else "other"].append(project)
        readings: tuple[tuple[str, str, Callable[[Project], int]], ...] = (
            ("bytes", "Size of a project, with its worktrees and agent data.", lambda project: project.size),
            ("reclaimable_bytes", "What a bulk selection could free of it.", lambda project: project.frees),
            ("memory_bytes", "Memory of the sessions in it.", lambda project: project.memory),
        )
        for name, help, read in readings:
            series: _Series = {(label,): sum(map(read, same)) for label, same in named.items()}
            yield _gauge(f"project_{name}", help, ("project",), series)

    def _agents(self) -> Iterator[GaugeMetricFamily]:
        """Only the catalogue's tools are labels."""
        keys = {tool.name: key for key, tool in AGENTS.items()}
        size, running, memory = (defaultdict[tuple[str, ...], float](float) for _ in range(3))
        counted_once = bytes_by_task(self.snapshot.found.tasks, self.snapshot.found.sizes)
        for task in self.snapshot.found.tasks:
            if (root := task.scan_unit.root).origin is Origin.AGENT:
                tool = next((key for name, key in keys.items() if root.preset.startswith(name)), "other")
                size[tool,] += counted_once[task.key]
        for session in self.snapshot.sessions:
            if session.kind is SessionKind.AGENT or session.name in keys:
                label = (keys.get(session.name, "other"),)
                running[label] += 1 if session.state == "running" else 0
                memory[label] += session.memory
        yield _gauge("agent_bytes", "Bytes in an agent tool's own folders.", ("agent",), size)
        yield _gauge("agent_sessions", "Its running sessions.", ("agent",), running)
        yield _gauge("agent_memory_bytes", "Memory of its sessions and what they left.", ("agent",), memory)

    def _guard(self) -> Iterator[GaugeMetricFamily]:
        """These cover one day and are not counters, since the journal drops its oldest entries."""
        guards = [purge for purge in self.purges if purge.by == Authority.GUARD]
        today = [report for report in guards if self.snapshot.now - report.started < DAY]
        items: _Series = {
            (outcome,): sum(len(report.having(outcome)) for report in today)
            for outcome in (Outcome.DELETED, Outcome.SKIPPED, Outcome.FAILED)
        }
        yield _gauge("guard_items", "Items that the guard took on in the last day.", ("outcome",), items)
        yield _single("guard_enabled", "1 if the guard is on.", self.is_guarded)
        freed = sum(report.freed for report in today)
        yield _single("guard_freed_bytes", "Its df deltas in the last day.", freed)
        last = max((report.started for report in guards), default=0)
        yield _single("guard_last_action_timestamp_seconds", "When it last acted; 0 if never.", last)

    def _roots(self) -> Iterator[GaugeMetricFamily]:
        named = set([root.path for root in self.snapshot.roots if not root.preset][:_MOST_ROOTS])

        def label(root: Root) -> str:
            return root.preset or (root.path if root.path in named else "other")

        sizes = Counter(dict.fromkeys(map(label, self.snapshot.roots), 0))
        items: dict[str, list[Item]] = defaultdict(list)
        counted_once = bytes_by_task(self.snapshot.found.tasks, self.snapshot.found.sizes)
        for task in self.snapshot.found.tasks:
            sizes[label(task.scan_unit.root)] += counted_once[task.key]
        for item in self.snapshot.found.items:
            items[label(item.root)].append(item)
        series: _Series = {}
        for root in dict.fromkeys([*sizes, *items]):
            sums = bytes_by_verdict(items[root])
            if size := sizes[root]:  # its items may share files with other roots
                purge = min(size, sums[Verdict.PURGE])
                review = min(size - purge, sums[Verdict.REVIEW])
                # Evidence is no candidate, and is kept all the same.
                sums = {Verdict.PURGE: purge, Verdict.REVIEW: review, Verdict.KEEP: size - purge - review}
            series |= {(root, verdict): count for verdict, count in sums.items()}
        yield _gauge("root_bytes", "Bytes in a root, by verdict.", ("root", "verdict"), series)
