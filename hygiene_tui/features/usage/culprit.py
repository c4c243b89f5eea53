"""The one place that explains a disk's trouble, if any does."""

from dataclasses import dataclass

from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.facts.usage import BranchKind, DiskBranch, DiskFinding
from hygiene_tui.core.paths import parent
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.usage.account import causes_on, survey_of

_SHARE = 5  # a cause explains at least one part in this many


@dataclass(frozen=True, slots=True)
class Culprit:
    path: str  # a file or a folder that exists, or the pattern of a group
    size: int  # the bytes of the change that it explains
    newest: float
    finding: DiskFinding | None = None  # None for a file that is seen growing
    is_one_of_many: bool = False  # it explains little, but the places that were read do together

    @property
    def git_dir(self) -> str:
        """The repository's store that it lies in, if any."""
        before, found, _ = f"{self.path}/".partition(".git/")
        return f"{before}.git" if found else ""


def culprit(snapshot: Snapshot, volume: Volume) -> Culprit | None:
    """Return what explains a real share of the disk's fall. If none was seen, of its distance from green."""
    since, fall = volume.fall
    for writer in snapshot.writers:
        if (
            volume.rate
            and 0 < -volume.rate <= 2 * writer.rate
            and snapshot.disk_of(writer.path) == volume.mount
        ):
            return Culprit(writer.path, writer.size, snapshot.now)

    def explained(branch: DiskBranch) -> int:
        if not fall:
            return branch.size
        return 0 if branch.newest < since else branch.grown if branch.earlier else branch.fresh

    findings = causes_on(snapshot, volume)
    if volume.out_of_inodes:
        return next((_blamed(snapshot, it, it.branch.size) for it in findings), None)
    change = fall or (0 if volume.level is Level.OK else min(volume.low - volume.free, volume.usage.used))
    ranked = sorted(findings, key=lambda it: -explained(it.branch)) if fall else findings
    for finding in ranked:
        if 0 < change <= _SHARE * explained(finding.branch):
            return _blamed(snapshot, finding, explained(finding.branch))
    if 0 < change <= 2 * sum(explained(it.branch) for it in ranked):
        return _blamed(snapshot, ranked[0], explained(ranked[0].branch), is_one_of_many=True)
    return None


def has_looked(snapshot: Snapshot, volume: Volume) -> bool:
    """Whether the last survey is new enough to have seen most of the fall."""
    survey = survey_of(snapshot, volume)
    return survey is not None and not volume.has_outrun(survey.used)


def deletable(snapshot: Snapshot, finding: DiskFinding) -> str:
    """Return the file or folder that a finding stands for. A group has one only if it fills its folder."""
    branch = finding.branch
    if not branch.is_group:
        return branch.path
    around = (it for survey in snapshot.surveys for it in survey.branches if it.path == branch.parent)
    fills = any(it.kind is BranchKind.FOLDER and 10 * branch.size >= 9 * it.size for it in around)
    return parent(branch.path) if fills else ""


def _blamed(snapshot: Snapshot, finding: DiskFinding, size: int, is_one_of_many: bool = False) -> Culprit:
    path = deletable(snapshot, finding) or finding.branch.path
    return Culprit(path, size, finding.branch.newest, finding, is_one_of_many)
