"""Find the installed environments that hold nothing of a person's, whether or not git ignores them."""

from collections.abc import Sequence

from hygiene_tui.core.facts.unproven import FileStatus
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.tools.ecosystem import ContentType, Proof, Rule

# Build output is proven only by its place and its time, which is too little to overrule git.
_PACKAGES = (ContentType.NODE_PACKAGES, ContentType.PYTHON_PACKAGES, ContentType.CONDA_PACKAGES)


def is_environment(rule: Rule | None) -> bool:
    return bool(rule and _is_of_packages(rule.proof))


def wholly_proven(parts: Sequence[MeasuredPath]) -> PathSet:
    """Return the environments in which each file is proven, or is its tool's record, which is saved."""
    environments = [part.path for part in parts if part.is_folder and is_environment(part.rule)]
    if not environments:
        return PathSet()
    unproven = PathSet(part.path for part in parts if not _is_proven(part))
    return PathSet(path for path in environments if not unproven.below(path))


def _is_of_packages(proof: Proof) -> bool:
    return proof.contents in _PACKAGES or any(_is_of_packages(inner) for _, inner in proof.inner)


def _is_proven(part: MeasuredPath) -> bool:
    if part.role is not PathRole.SCRATCH or part.hazards or part.unproven.valuables:
        return False
    return part.unproven.size == part.unproven.size_of(FileStatus.RECORD)
