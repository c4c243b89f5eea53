"""Apply the proofs as a walk goes: which one holds in each folder, and what it leaves unproven there."""

import os
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import ENTRY_BYTES, Unproven, UnprovenFile, Valuable
from hygiene_tui.core.paths import join, name_of, relative
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.tools.ecosystem import Contents, Proof, Rule
from hygiene_tui.system.proof.builds import CargoProver, CMakeProver
from hygiene_tui.system.proof.node_packages import NodeProver
from hygiene_tui.system.proof.prover import Entry, Prover, Written
from hygiene_tui.system.proof.python_packages import PythonProver
from hygiene_tui.system.walk import contents

_PROVERS = {
    Contents.NODE_PACKAGES: NodeProver,
    Contents.PYTHON_PACKAGES: PythonProver,
    Contents.CARGO_OUTPUT: CargoProver,
    Contents.CMAKE_OUTPUT: CMakeProver,
}


class Area(NamedTuple):
    """A folder in which one proof holds."""

    top: str
    proof: Proof
    rule: Rule | None = None
    written: Written | None = None  # of the package that the walk is in

    @property
    def holds_packages(self) -> bool:
        """Whether its manager's record answers for all below, whatever the folders there are called."""
        return self.proof.contents in (Contents.NODE_PACKAGES, Contents.PYTHON_PACKAGES, Contents.ONE_PACKAGE)


class Areas:
    """The provers of one slice of a walk."""

    def __init__(self, exact: bool, walk: float) -> None:
        self._exact, self._walk = exact, walk
        self._provers: dict[tuple[str, int], Prover] = {}

    def inner(self, area: Area, folder: str) -> Area | None:
        """Return the area that begins at the folder by the proof around it, if one does."""
        proof = self._prover(area).proof_of(folder) if area.proof.inner and folder != area.top else None
        return Area(folder, proof) if proof else None

    def is_in_layout(self, area: Area, folder: str) -> bool:
        return self._prover(area).fits(relative(join(folder, ""), area.top))

    def inputs(self, area: Area) -> list[Link]:
        """Return a link to each thing on this machine that its recipe would read."""
        return [Link(area.top, path, is_input=True) for path in self._prover(area).inputs()]

    def consulted(self, area: Area) -> Sequence[str]:
        return self._prover(area).consulted()

    def read(
        self, area: Area, fd: int, folder: str, info: os.stat_result, entries: Sequence[Entry]
    ) -> tuple[Area, Unproven | None]:
        """Return the area for the open folder's subfolders, and its unproven files and links."""
        prover = self._prover(area)
        written = prover.written(folder, info, entries, area.written)
        files = [each for each in entries if each[1].st_mode & 0o170000 in (stat.S_IFREG, stat.S_IFLNK)]
        rest = prover.unproven(fd, folder, files, written)
        valuables = _valuables(area, folder, entries, rest) if rest or folder == area.top else {}
        found = (UnprovenFile(ENTRY_BYTES + it.st_size, join(folder, name), it.st_mtime) for name, it in rest)
        return (
            area if written is area.written else area._replace(written=written),
            Unproven.of(found, valuables, self._exact, prover.records_among(folder, rest))
            if rest or valuables
            else None,
        )

    def _prover(self, area: Area) -> Prover:
        key = (area.top, id(area.proof))
        if key not in self._provers:
            make = _PROVERS.get(area.proof.contents, Prover)
            self._provers[key] = make(area.top, area.proof, self._exact, self._walk)
        return self._provers[key]


def strangers(rule: Rule | None, names: Sequence[str]) -> list[str]:
    """Return the names, directly in a rule's folder, that suggest that it is a person's."""
    return (
        sorted(name for name in names if not re.fullmatch(rule.own_names, name))
        if rule and rule.own_names
        else []
    )


def _valuables(
    area: Area, folder: str, entries: Sequence[Entry], rest: Sequence[Entry]
) -> dict[Valuable, str]:
    found: dict[Valuable, str] = {}
    names = sorted(name for name, info in rest if stat.S_ISREG(info.st_mode))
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
