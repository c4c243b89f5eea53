"""A Python environment or an unpacked wheel: what its RECORD files prove, and what installs it again."""

import csv
import filecmp
import glob
import math
import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.core.units import MB
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Entry, Prover, Written, comes_from, mtime_of

_Row = tuple[list[str], Written]  # a name with its hash and size, and when its RECORD was written


@dataclass(frozen=True, slots=True)
class Distribution:
    folder: str  # its `.dist-info`
    request: tuple[str, ...]  # the arguments that make an installer fetch it
    origin: str = ""  # the file or folder on this machine that it came from


class PythonProver(Prover):
    def inputs(self) -> Sequence[str]:
        origins = (each.origin for each in distributions(self.top, self.walk))
        return list(filter(None, (*origins, venv_settings(self.top).get("home"))))

    def _not_installed(
        self, fd: int, folder: str, files: Sequence[Entry], written: Written | None
    ) -> Sequence[Entry]:
        rest = list(files)
        for site, recorded in _recorded(self.top, self.walk).items() if rest else ():
            inside = join(folder, "")
            prefix = relative(inside, site) if within(folder, site) else f"{os.path.relpath(folder, site)}/"
            rest = [
                (name, info)
                for name, info in rest
                if not (
                    (row := recorded.get(prefix + name)) and self._is_as_recorded(inside + name, info, row)
                )
            ]
        if folder == f"{self.top}/bin":
            return [each for each in rest if not self._is_interpreter(join(folder, each[0]), each[1])]
        return rest

    def _is_interpreter(self, path: str, info: os.stat_result) -> bool:
        """Whether it is the copy that `venv --copies` makes."""
        with suppress(OSError):
            is_copy = stat.S_ISREG(info.st_mode) and name_of(path).startswith("python")
            return is_copy and filecmp.cmp(path, base_interpreter(venv_settings(self.top)), shallow=False)
        return False

    def _is_as_recorded(self, path: str, info: os.stat_result, row: _Row) -> bool:
        (_, digest, size), when = row
        # A link is never at the recorded size, and uv can link a file from its cache.
        fits = size == str(info.st_size) or not size or stat.S_ISLNK(info.st_mode)
        return fits and (when.covers(info) or self._has_hash(path, info, digest))

    def _has_hash(self, path: str, info: os.stat_result, recorded: str) -> bool:
        """Whether a file whose time proves nothing is as it was installed. A scan takes that on trust."""
        if not (recorded.startswith("sha256=") and stat.S_ISREG(info.st_mode) and self.exact):
            return recorded.startswith("sha256=") and not self.exact
        import base64
        import hashlib

        with suppress(OSError), open(path, "rb") as file:
            digest = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest())
            return digest.rstrip(b"=").decode() == recorded.removeprefix("sha256=")
        return False


@lru_cache(maxsize=64)
def distributions(top: str, walk: float) -> tuple[Distribution, ...]:
    """Return the installed packages that can be installed again."""
    patterns = ("lib/*/site-packages/*.dist-info", "*.dist-info")
    folders = sorted(join(top, name) for each in patterns for name in glob.iglob(each, root_dir=top))
    nearby = (name for each in ("*.whl", "*/*.whl") for name in glob.iglob(each, root_dir=parent(top)))
    wheels = {"-".join(name_of(name).lower().split("-")[:2]): join(parent(top), name) for name in nearby}
    return tuple(filter(None, (_distribution(folder, top, wheels) for folder in folders)))


def _distribution(folder: str, top: str, wheels: Mapping[str, str]) -> Distribution | None:
    """`wheels` has those that lie in the project, by name and version: `--find-links` leaves no address."""
    release = name_of(folder).removesuffix(".dist-info")
    name, _, version = release.rpartition("-")
    if not (text := read_text(f"{folder}/direct_url.json")):
        if wheel := wheels.get(release.lower()):
            return Distribution(folder, (wheel,), wheel)
        return None if _may_be_homemade(folder) else Distribution(folder, (f"{name}=={version}",))
    import json
    from urllib.parse import unquote

    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        source = json.loads(text)
        url, inner = str(source["url"]), source.get("subdirectory")
        origin = os.path.normpath(unquote(url[7:], errors="surrogateescape")) if url[:8] == "file:///" else ""
        if source.get("dir_info", {}).get("editable"):
            return Distribution(folder, ("-e", origin), origin) if os.path.isdir(origin) else None
        if origin and not comes_from(origin, top):
            return None
        if vcs := source.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        return Distribution(
            folder, (f"{name} @ {url}" + (f"#subdirectory={inner}" if inner else ""),), origin
        )
    return None


def _may_be_homemade(folder: str) -> bool:
    """Whether it is small, and uv has noted the time of a file on this machine that it came from."""
    if not os.path.exists(f"{folder}/uv_cache.json"):
        return False
    return sum(map(int, re.findall(r",(\d+)\r?$", read_text(f"{folder}/RECORD", 10**8), re.MULTILINE))) < MB


@lru_cache(maxsize=3)  # each takes megabytes
def _recorded(top: str, walk: float) -> dict[str, dict[str, _Row]]:
    """Return the rows of each RECORD, by the folder that their names start from and then by name."""
    found: dict[str, dict[str, _Row]] = {}
    # A copy has new times throughout, so only hashes can prove it. `activate` names where it was made.
    is_copy = top not in (read_text(f"{top}/bin/activate") or top)
    for each in distributions(top, walk):
        record = f"{each.folder}/RECORD"
        # An edit of the RECORD must not vouch for itself.
        time = min(mtime_of(record), mtime_of(f"{each.folder}/INSTALLER"), mtime_of(each.folder))
        when, rows = (
            Written(-math.inf if is_copy else time, time),
            csv.reader(read_text(record, 10**8).split("\n")),
        )
        with suppress(csv.Error):
            found.setdefault(parent(each.folder), {}).update(
                {row[0]: (row, when) for row in rows if len(row) == 3}
            )
    return found


def base_interpreter(settings: Mapping[str, str]) -> str:
    version = ".".join((settings.get("version_info") or settings.get("version") or "3").split(".")[:2])
    candidates = (join(settings.get("home", ""), name) for name in (f"python{version}", "python3", "python"))
    return next(filter(os.path.exists, candidates), f"python{version}")


def venv_settings(top: str) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(f"{top}/pyvenv.cfg").splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
