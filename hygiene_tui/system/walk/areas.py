"""Apply the proofs as a walk goes: which one holds in each folder, and what it leaves unproven there."""

import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import (
    ENTRY_BYTES,
    SMALL_FILE,
    Finding,
    Unproven,
    UnprovenFile,
    Valuable,
)
from hygiene_tui.core.paths import join, name_of, overlap, relative
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.tools.ecosystem import Contents, Proof, Rule
from hygiene_tui.system.proof import builds
from hygiene_tui.system.proof.node_packages import NodeProver, UnpluggedProver
from hygiene_tui.system.proof.prover import Entry, ProofOptions, Prover, UnpackedProver
from hygiene_tui.system.proof.python_packages import PythonProver
from hygiene_tui.system.walk import contents
from hygiene_tui.system.walk.tally import WalkRequest

_OF_PACKAGES: dict[Contents, type[Prover]] = {
    Contents.NODE_PACKAGES: NodeProver,
    Contents.UNPLUGGED_PACKAGE: UnpluggedProver,
    Contents.PYTHON_PACKAGES: PythonProver,
    Contents.CONDA_PACKAGES: PythonProver,
    Contents.ONE_PACKAGE: UnpackedProver,
}
_PROVERS = _OF_PACKAGES | {
    Contents.CARGO_OUTPUT: builds.CargoProver,
    Contents.CMAKE_OUTPUT: builds.CMakeProver,
    Contents.MESON_OUTPUT: builds.NinjaProver,
    Contents.DOTNET_OUTPUT: builds.DotnetProver,
    Contents.MAVEN_OUTPUT: builds.MavenProver,
}
_ESTIMATE = Unproven(is_estimate=True)


class Area(NamedTuple):
    """A folder in which one proof holds."""

    top: str
    proof: Proof
    rule: Rule | None = None

    @property
    def holds_packages(self) -> bool:
        """Whether its manager's record answers for all below, whatever the folders there are called."""
        return self.proof.contents in _OF_PACKAGES


class Areas:
    """The provers of one slice of a walk."""

    def __init__(self, request: WalkRequest) -> None:
        self._request = request
        self._provers: dict[tuple[str, int], Prover] = {}

    def is_exact(self, area: Area) -> bool:
        """Whether it is proven, and not estimated. A recheck hashes only the packages of its own item."""
        item = self._request.proves
        return bool(item) and (not area.holds_packages or overlap(area.top, item))

    def inner(self, area: Area, folder: str) -> Area | None:
        """Return the area that begins at the folder by the proof around it, if one does."""
        proof = self._prover(area).proof_of(folder) if area.proof.inner and folder != area.top else None
        return Area(folder, proof) if proof else None

    def is_in_layout(self, area: Area, folder: str) -> bool:
        return self._prover(area).fits(relative(join(folder, ""), area.top))

    def inputs(self, area: Area) -> list[Link]:
        """Return a link to each thing on this machine that its recipe or its proof would read."""
        prover = self._prover(area)
        return [
            *(Link(area.top, path, is_input=True) for path in prover.inputs()),
            *(Link(area.top, path, is_checked_against=True) for path in prover.checked_against()[:1]),
        ]

    def read(self, area: Area, fd: int, folder: str, entries: Sequence[Entry]) -> Unproven | None:
        """Return the open folder's unproven files and links."""
        prover = self._prover(area)
        if self._request.proves and not prover.exact:
            return _ESTIMATE if folder == area.top else None
        files = [entry for entry in entries if entry[1].st_mode & 0o170000 in (stat.S_IFREG, stat.S_IFLNK)]
        rest = list(prover.unproven(fd, folder, files))
        if not rest and folder != area.top:
            return None
        in_package, found, suspects = prover.is_in_package(folder), [], []
        for name, info, finding in rest:
            is_small = info.st_size < SMALL_FILE
            if finding in (Finding.UNKNOWN, Finding.EDITED) and not (in_package and is_small):
                suspects += [name] if stat.S_ISREG(info.st_mode) else []
                if finding is Finding.UNKNOWN and is_small and file_rules.is_evidence(name):
                    finding = Finding.EVIDENCE
            found.append(UnprovenFile(ENTRY_BYTES + info.st_size, join(folder, name), info.st_mtime, finding))
        valuables = _valuables(area, folder, entries, sorted(suspects))
        return Unproven.of(found, valuables, prover.exact) if found or valuables else None

    def _prover(self, area: Area) -> Prover:
        key, request = (area.top, id(area.proof)), self._request
        if key not in self._provers:
            options = ProofOptions(self.is_exact(area), request.made, request.purge, request.caches)
            self._provers[key] = _PROVERS.get(area.proof.contents, Prover)(area.top, area.proof, options)
        return self._provers[key]


def strangers(rule: Rule | None, names: Sequence[str]) -> list[str]:
    """Return the names, directly in a rule's folder, that suggest that it is a person's."""
    return (
        sorted(name for name in names if not re.fullmatch(rule.own_names, name))
        if rule and rule.own_names
        else []
    )


def _valuables(
    area: Area, folder: str, entries: Sequence[Entry], names: Sequence[str]
) -> dict[Valuable, str]:
    """Return what the folder's entries, and the `names` of a person's files among them, suggest."""
    found: dict[Valuable, str] = {}
    has_plain_name = area.rule and area.rule.plain_word and not area.rule.beside
    if folder == area.top and (own := strangers(area.rule, [name for name, _ in entries])):
        found[Valuable.UNEXPLAINED] = join(folder, own[0])
    elif has_plain_name and (source := next(filter(file_rules.is_source, names), None)):
        found[Valuable.UNEXPLAINED] = join(folder, source)
    if names and name_of(folder).endswith(file_rules.BUNDLES):
        found[Valuable.PRECIOUS] = folder
    for name in names if file_rules.may_hold_valuables("\0" + "\0".join(names)) else ():
        valuable = file_rules.valuable(name)
        if valuable and valuable not in found and contents.is_only_copy(join(folder, name), area.top):
            found[valuable] = join(folder, name)
    return found
