"""Prove scratch as a walk goes: which proof holds in each folder, and which files it leaves unproven."""

import filecmp
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import (
    ENTRY_BYTES,
    SMALL_FILE,
    FileStatus,
    Unproven,
    UnprovenFile,
    Valuable,
)
from hygiene_tui.core.paths import join, name_of, overlap, parent, relative, within
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.tools.ecosystem import ContentType, Proof, Rule
from hygiene_tui.system.proof import builds
from hygiene_tui.system.proof.node_packages import NodeProver, UnpluggedProver
from hygiene_tui.system.proof.prover import Entry, ProofOptions, Prover, UnpackedProver
from hygiene_tui.system.proof.python_packages import PythonProver
from hygiene_tui.system.walk.request import Proving

_OF_PACKAGES: dict[ContentType, type[Prover]] = {
    ContentType.NODE_PACKAGES: NodeProver,
    ContentType.UNPLUGGED_PACKAGE: UnpluggedProver,
    ContentType.PYTHON_PACKAGES: PythonProver,
    ContentType.CONDA_PACKAGES: PythonProver,
    ContentType.ONE_PACKAGE: UnpackedProver,
}
_PROVERS = _OF_PACKAGES | {
    ContentType.CARGO_OUTPUT: builds.CargoProver,
    ContentType.CMAKE_OUTPUT: builds.CMakeProver,
    ContentType.MESON_OUTPUT: builds.NinjaProver,
    ContentType.DOTNET_OUTPUT: builds.DotnetProver,
    ContentType.MAVEN_OUTPUT: builds.MavenProver,
}
_ESTIMATE = Unproven(is_estimate=True)
_MOST_COMPARED = 20_000_000  # bytes
_COPIED_FROM = ("", "/src", "/src/main/resources", "/src/test/resources", "/public", "/assets")


class ProofScope(NamedTuple):
    """A folder in which one proof holds."""

    top: str
    proof: Proof
    rule: Rule | None = None

    @property
    def holds_packages(self) -> bool:
        """Whether its manager's record answers for all below, whatever the folders there are called."""
        return self.proof.contents in _OF_PACKAGES


class Proofs:
    """The provers of one slice of a walk."""

    def __init__(self, proving: Proving, walk_made: float) -> None:
        self._proving, self._walk_made = proving, walk_made
        self._provers: dict[tuple[str, int], Prover] = {}

    def is_exact(self, scope: ProofScope) -> bool:
        """Whether it is proven, and not estimated. A recheck hashes only the packages of its own item."""
        item = self._proving.rechecked_item
        return bool(item) and (not scope.holds_packages or overlap(scope.top, item))

    def inner_scope(self, scope: ProofScope, folder: str) -> ProofScope | None:
        """Return the scope that begins at a folder below its top, if its proof says that one does."""
        proof = self._prover(scope).proof_of(folder) if scope.proof.inner else None
        return ProofScope(folder, proof) if proof else None

    def is_in_layout(self, scope: ProofScope, folder: str) -> bool:
        return self._prover(scope).fits(relative(join(folder, ""), scope.top))

    def inputs(self, scope: ProofScope) -> list[Link]:
        """Return a link to each thing on this machine that its recipe or its proof would read."""
        prover = self._prover(scope)
        links = [Link(scope.top, path, is_input=True) for path in prover.inputs()]
        if caches := prover.checked_against():
            links.append(Link(scope.top, caches[0], is_checked_against=True))
        return links

    def unproven_in(
        self, scope: ProofScope, fd: int, folder: str, entries: Sequence[Entry]
    ) -> Unproven | None:
        """Return the open folder's unproven files and links."""
        prover = self._prover(scope)
        if self._proving.rechecked_item and not prover.exact:
            return _ESTIMATE if folder == scope.top else None
        files = [entry for entry in entries if entry[1].st_mode & 0o170000 in (stat.S_IFREG, stat.S_IFLNK)]
        rest = list(prover.unproven(fd, folder, files))
        if not rest and folder != scope.top:
            return None
        in_package, found, suspects = prover.is_in_package(folder), [], []
        for name, info, finding in rest:
            is_small = info.st_size < SMALL_FILE
            if finding in (FileStatus.UNKNOWN, FileStatus.EDITED) and not (in_package and is_small):
                if stat.S_ISREG(info.st_mode):
                    suspects.append(name)
                if finding is FileStatus.UNKNOWN and is_small and file_rules.is_evidence(name):
                    finding = FileStatus.EVIDENCE
            found.append(UnprovenFile(ENTRY_BYTES + info.st_size, join(folder, name), info.st_mtime, finding))
        valuables = _valuables(scope, folder, entries, sorted(suspects))
        return Unproven.of(found, valuables, prover.exact) if found or valuables else None

    def _prover(self, scope: ProofScope) -> Prover:
        key, proving = (scope.top, id(scope.proof)), self._proving
        if key not in self._provers:
            options = ProofOptions(
                self.is_exact(scope), self._walk_made, proving.purge_started, proving.caches
            )
            self._provers[key] = _PROVERS.get(scope.proof.contents, Prover)(scope.top, scope.proof, options)
        return self._provers[key]


def unexpected_names(rule: Rule | None, names: Sequence[str]) -> list[str]:
    """Return the names, directly in a rule's folder, that suggest that it is a person's."""
    if not (rule and rule.own_names):
        return []
    return sorted(name for name in names if not re.fullmatch(rule.own_names, name))


def _valuables(
    scope: ProofScope, folder: str, entries: Sequence[Entry], names: Sequence[str]
) -> dict[Valuable, str]:
    """Return what the folder's entries, and the `names` of a person's files among them, suggest."""
    found: dict[Valuable, str] = {}
    has_plain_name = scope.rule and scope.rule.has_common_name and not scope.rule.beside
    if folder == scope.top and (own := unexpected_names(scope.rule, [name for name, _ in entries])):
        found[Valuable.UNEXPLAINED] = join(folder, own[0])
    elif has_plain_name and (source := next(filter(file_rules.is_source, names), None)):
        found[Valuable.UNEXPLAINED] = join(folder, source)
    if names and name_of(folder).endswith(file_rules.BUNDLES):
        found[Valuable.PRECIOUS] = folder
    if not file_rules.may_hold_valuables("\0" + "\0".join(names)):  # one search rules out most folders
        return found
    for name in names:
        valuable = file_rules.valuable(name)
        if valuable and valuable not in found and _has_no_duplicate(join(folder, name), scope.top):
            found[valuable] = join(folder, name)
    return found


def _has_no_duplicate(path: str, scratch: str) -> bool:
    """Whether the project has no identical copy of the file.

    Builds copy a project's own files, such as its `.env` or its test keys.
    """
    if not _is_file(path):
        return False
    project = parent(scratch)
    project = parent(project) if project.endswith(("/target", "/build")) else project
    names = relative(path, project).split("/")[1:]
    for start in range(len(names)):
        for base in _COPIED_FROM:
            original = "/".join((project + base, *names[start:]))
            with suppress(OSError):
                is_outside = not within(os.path.realpath(original), scratch)
                if is_outside and _is_file(original) and _is_same(path, original):
                    return False
    return True


def _is_same(path: str, original: str) -> bool:
    return os.path.getsize(path) < _MOST_COMPARED and filecmp.cmp(path, original, shallow=False)


def _is_file(path: str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
