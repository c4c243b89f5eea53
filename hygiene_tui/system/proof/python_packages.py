"""The prover for Python and conda environments: which files still have the hash that was recorded."""

import csv
import filecmp
import glob
import os
import re
import stat
from binascii import b2a_base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from hygiene_tui.core.facts.unproven import FileStatus
from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import CLEARLY_LATER, Entry, Prover, Unproved, link_target, mtime_of

_BAD_JSON = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_EXTENSIONS = (".so", ".dylib")


@dataclass(frozen=True)
class Distribution:
    folder: str  # its `.dist-info`
    request: tuple[str, ...]  # the arguments that make an installer fetch it
    origin: str = ""  # the file or folder on this machine that it came from
    is_built_here: bool = False  # or it came from something that is gone, so no install is sure to repeat it

    @property
    def is_editable(self) -> bool:
        return self.request[0] == "-e"

    @property
    def has_own_address(self) -> bool:
        """Whether it came from an address that no index vouches for, and that may expire."""
        return " @ " in self.request[0]

    @cached_property
    def is_from_an_index(self) -> bool:
        return not (self.is_built_here or self.is_editable or self.wheel or self.has_own_address)

    @property
    def wheel(self) -> str:
        return self.origin if self.origin.endswith(".whl") else ""


class _RecordedFile(NamedTuple):
    digest: str  # `ALGORITHM=BASE64` in a RECORD, and hexadecimal SHA-256 in conda's; empty if not known
    size: str
    owner: Distribution | None = None  # None for a conda package


_LINK, _CONDA_RECORD = _RecordedFile("a link", ""), _RecordedFile("conda's own record", "")


class PythonProver(Prover):
    def inputs(self) -> Sequence[str]:
        paths = [
            package.origin for package in distributions(self.top, self.walk) if not package.is_built_here
        ]
        paths.append(venv_settings(self.top).get("home", ""))
        return [path for path in paths if path]

    def is_in_package(self, folder: str) -> bool:
        return "/site-packages/" in f"{folder[len(self.top) :]}/"

    def _check_packages(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        rows, inside = _recorded(self.top, self.walk), relative(join(folder, ""), self.top)
        for entry in files:
            row = rows.get(inside + entry[0])
            if row is None:
                is_copy = inside == "bin/" and self._is_interpreter(join(folder, entry[0]), entry[1])
                finding = None if is_copy else FileStatus.UNKNOWN
            elif row.owner:
                if (
                    not self.exact
                    and row.digest
                    and row.owner.is_from_an_index
                    and row.size == str(entry[1].st_size)
                ):
                    continue  # nearly every file of a scan
                finding = self._in_distribution(fd, folder, entry, row, row.owner)
            else:
                finding = self._in_conda_package(fd, folder, entry, row)
            if finding:
                yield *entry, finding

    def _in_distribution(
        self, fd: int, folder: str, entry: Entry, row: _RecordedFile, owner: Distribution
    ) -> FileStatus | None:
        name, info = entry
        is_repeatable = not (owner.is_built_here or (owner.is_editable and name.endswith(_EXTENSIONS)))
        intact = None  # the finding for a file that is unchanged
        if not is_repeatable:
            intact = FileStatus.UNKNOWN
        elif owner.wheel or owner.has_own_address:
            intact = FileStatus.LOCAL
        if stat.S_ISLNK(info.st_mode):  # uv can link each file from its cache
            with suppress(OSError):
                entry = (os.path.realpath(join(folder, name)), os.stat(join(folder, name)))
        if row.size and row.size != str(entry[1].st_size):
            return FileStatus.EDITED
        if self.exact and is_repeatable and owner.wheel:
            from hygiene_tui.system.proof import hashes  # here, as a scan hashes nothing

            if (members := hashes.of_archive(owner.wheel)) is None:
                return FileStatus.UNKNOWN
            path = relative(join(folder, name), parent(owner.folder))
            if path in members and name != "RECORD":
                return intact if members[path] == self.hash_of(fd, entry) else FileStatus.EDITED
        if row.digest:
            return intact if not self.exact or self._has_digest(fd, entry, row.digest) else FileStatus.EDITED
        if intact or (name == "RECORD" and folder == owner.folder):
            return intact
        # virtualenv adds these to the pip that it puts in each environment.
        if folder in (f"{self.top}/bin", owner.folder) or name.endswith(".virtualenv"):
            return FileStatus.RECORD
        return FileStatus.EDITED if info.st_mtime > _installed_at(owner, self.walk) else FileStatus.UNCHECKED

    def _has_digest(self, fd: int, entry: Entry, recorded: str) -> bool:
        algorithm, _, digest = recorded.partition("=")
        found = self.hash_of(fd, entry, algorithm)
        encoded = b2a_base64(found, newline=False).translate(_URL_SAFE).decode()
        # Some build tools write the hash in hexadecimal.
        return bool(found) and digest.rstrip("=") in (encoded.rstrip("="), found.hex())

    def _in_conda_package(self, fd: int, folder: str, entry: Entry, row: _RecordedFile) -> FileStatus | None:
        name, info = entry
        if stat.S_ISLNK(info.st_mode):
            is_own = row is _LINK and (not self.exact or within(link_target(folder, name), self.top))
            return None if is_own else FileStatus.UNKNOWN
        if row is _CONDA_RECORD:
            return None
        if not row.digest:  # conda generated it
            return FileStatus.RECORD
        if row.size and row.size != str(info.st_size):
            return FileStatus.EDITED
        return FileStatus.EDITED if self.exact and self.hash_of(fd, entry).hex() != row.digest else None

    def _is_interpreter(self, path: str, info: os.stat_result) -> bool:
        """Whether it is the copy that `venv --copies` makes."""
        with suppress(OSError):
            is_copy = stat.S_ISREG(info.st_mode) and name_of(path).startswith("python")
            return is_copy and filecmp.cmp(path, base_interpreter(venv_settings(self.top)), shallow=False)
        return False


@lru_cache(maxsize=64)
def distributions(top: str, walk: float) -> tuple[Distribution, ...]:
    """Return the packages that a Python installer has put in the environment."""
    found = glob.iglob("lib/*/site-packages/*.dist-info", root_dir=top)
    # conda links `lib/python3.1` to `lib/python3.12`.
    folders = sorted(join(top, name) for name in found if not os.path.islink(join(top, parent(parent(name)))))
    if os.path.isdir(f"{top}/conda-meta"):
        folders = [
            folder for folder in folders if read_text(f"{folder}/INSTALLER").strip() not in ("conda", "")
        ]
    nearby = (name for pattern in ("*.whl", "*/*.whl") for name in glob.iglob(pattern, root_dir=parent(top)))
    wheels = {"-".join(name_of(name).lower().split("-")[:2]): join(parent(top), name) for name in nearby}
    return tuple(_distribution(folder, top, wheels) for folder in folders)


def _distribution(folder: str, top: str, wheels: Mapping[str, str]) -> Distribution:
    """`wheels` has those that lie in the project, by name and version: `--find-links` leaves no address."""
    release = name_of(folder).removesuffix(".dist-info")
    name, _, version = release.rpartition("-")
    by_version = (f"{name}=={version}",)
    if not (text := read_text(f"{folder}/direct_url.json")):
        if wheel := wheels.get(release.lower()):
            return Distribution(folder, (wheel,), wheel, not _is_as_installed(wheel, folder, top))
        return Distribution(folder, by_version, is_built_here=_shows_a_local_build(folder))
    import json
    from urllib.parse import unquote

    with suppress(*_BAD_JSON):
        source = json.loads(text)
        url, inner = str(source["url"]), source.get("subdirectory")
        origin = os.path.normpath(unquote(url[7:], errors="surrogateescape")) if url[:8] == "file:///" else ""
        if source.get("dir_info", {}).get("editable"):
            return Distribution(folder, ("-e", origin), origin, not os.path.isdir(origin))
        is_wheel = url.partition("?")[0].endswith(".whl")
        if vcs := source.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        request = f"{name} @ {url}" + (f"#subdirectory={inner}" if inner else "")
        is_repeatable = is_wheel and (not origin or _is_as_installed(origin, folder, top))
        return Distribution(folder, (request,), origin, not is_repeatable)
    return Distribution(folder, by_version, is_built_here=True)


def _is_as_installed(wheel: str, folder: str, top: str) -> bool:
    """Whether a local wheel seems unchanged, and stays when `top` goes. A recheck compares its files."""
    is_file_outside = os.path.isfile(wheel) and not within(wheel, top)
    return is_file_outside and mtime_of(wheel) <= mtime_of(folder) + CLEARLY_LATER


def _shows_a_local_build(folder: str) -> bool:
    """uv notes a build, and a file that it installed from. No index serves a wheel tagged plain `linux`."""
    is_noted = any(os.path.exists(f"{folder}/{name}") for name in ("uv_build.json", "uv_cache.json"))
    tags = re.findall(r"(?m)^Tag: \S+-(\S+)", read_text(f"{folder}/WHEEL"))
    return is_noted or (bool(tags) and all(tag.startswith("linux_") for tag in tags))


@lru_cache(maxsize=64)
def _installed_at(owner: Distribution, walk: float) -> float:
    """An edit of the RECORD must not vouch for itself, so other times count too."""
    return min(mtime_of(f"{owner.folder}/RECORD"), mtime_of(owner.folder))


@lru_cache(maxsize=3)  # each takes megabytes
def _recorded(top: str, walk: float) -> dict[str, _RecordedFile]:
    """Return what the installers recorded of each file, by its relative path."""
    rows = dict(_conda_rows(top))
    unpacked = (Distribution(join(top, name), (name,)) for name in glob.iglob("*.dist-info", root_dir=top))
    for owner in (*distributions(top, walk), *unpacked):
        site = parent(owner.folder)
        inside = relative(join(site, ""), top)
        with suppress(csv.Error):
            for row in csv.reader(read_text(f"{owner.folder}/RECORD", 10**8).splitlines()):
                if len(row) == 3 and (row[1] or not row[0].endswith(".pyc")):  # bytecode has its own proof
                    name, digest, size = row
                    path = inside + name
                    if name.startswith(("/", "./", "../")):
                        path = relative(os.path.normpath(os.path.join(site, name)), top)
                    rows[path] = _RecordedFile(digest, size, owner)
    return rows


def _conda_rows(top: str) -> Iterator[tuple[str, _RecordedFile]]:
    for name in glob.iglob("conda-meta/*.json", root_dir=top):
        import json

        with suppress(*_BAD_JSON):
            record = json.loads(read_text(join(top, name), 10**8))
            if str(record.get("url")).startswith("file:"):  # it was built on this machine
                continue
            yield name, _CONDA_RECORD
            paths = record["paths_data"]["paths"]
            # The files of a package for any Python may be described by their paths in the package.
            placed = {path.partition("/site-packages/")[2]: path for path in record.get("files", ())}
            for file in paths:
                path, digest = file["_path"], file.get("sha256_in_prefix") or file.get("sha256") or ""
                if path.startswith("site-packages/"):
                    path = placed.get(path.removeprefix("site-packages/"), path)
                # The recorded size may be from before the environment's path was written into the file.
                size = "" if file.get("prefix_placeholder") else str(file.get("size_in_bytes") or "")
                yield path, _LINK if file.get("path_type") == "softlink" else _RecordedFile(digest, size)


def base_interpreter(settings: Mapping[str, str]) -> str:
    version = ".".join((settings.get("version_info") or settings.get("version") or "3").split(".")[:2])
    candidates = (join(settings.get("home", ""), name) for name in (f"python{version}", "python3", "python"))
    return next(filter(os.path.exists, candidates), f"python{version}")


def venv_settings(top: str) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(f"{top}/pyvenv.cfg").splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
