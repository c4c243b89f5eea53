"""A Python environment or an unpacked wheel: what its RECORD files prove, and what installs it again."""

import csv
import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Entry, Prover, Written, comes_from, mtime_of

_Row = tuple[list[str], Written]  # a name with its hash and size, and when its RECORD was written
_INDEX_OPTION = re.compile(r"^(--(?:extra-)?index-url|--find-links|-[if])[ =]+(\S+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Distribution:
    folder: str  # its `.dist-info`
    request: tuple[str, ...]  # the arguments that make an installer fetch it
    origin: str = ""  # the file or folder on this machine that it came from


class PythonProver(Prover):
    def inputs(self) -> Sequence[str]:
        origins = (each.origin for each in distributions(self.top, self.walk))
        return list(filter(None, (*origins, _settings(self.top).get("home"))))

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
        return rest

    def _is_as_recorded(self, path: str, info: os.stat_result, row: _Row) -> bool:
        (_, digest, size), when = row
        # A link is never at the recorded size, and uv can link a file from its cache.
        fits = size == str(info.st_size) or not size or stat.S_ISLNK(info.st_mode)
        return fits and (when.covers(info) or self._has_hash(path, info, digest))

    def _has_hash(self, path: str, info: os.stat_result, recorded: str) -> bool:
        """Whether a file that is newer than its RECORD is as it was installed, as after a copy."""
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
    found = filter(None, map(_distribution, folders))
    return tuple(each for each in found if not each.origin or comes_from(each.origin, top))


def _distribution(folder: str) -> Distribution | None:
    name, _, version = name_of(folder).removesuffix(".dist-info").rpartition("-")
    if not (text := read_text(f"{folder}/direct_url.json")):
        return Distribution(folder, (f"{name}=={version}",))
    import json
    from urllib.parse import unquote

    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        source = json.loads(text)
        url, inner = str(source["url"]), source.get("subdirectory")
        origin = os.path.normpath(unquote(url[7:], errors="surrogateescape")) if url[:8] == "file:///" else ""
        if source.get("dir_info", {}).get("editable"):
            return Distribution(folder, ("-e", origin), origin)
        if vcs := source.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        return Distribution(
            folder, (f"{name} @ {url}" + (f"#subdirectory={inner}" if inner else ""),), origin
        )
    return None


@lru_cache(maxsize=16)
def _recorded(top: str, walk: float) -> dict[str, dict[str, _Row]]:
    """Return the rows of each RECORD, by the folder that their names start from and then by name."""
    found: dict[str, dict[str, _Row]] = {}
    for each in distributions(top, walk):
        record = f"{each.folder}/RECORD"
        # An edit of the RECORD must not vouch for itself.
        time = min(mtime_of(record), mtime_of(f"{each.folder}/INSTALLER"), mtime_of(each.folder))
        when, rows = Written(time, time), csv.reader(read_text(record, 10**8).split("\n"))
        with suppress(csv.Error):
            found.setdefault(parent(each.folder), {}).update(
                {row[0]: (row, when) for row in rows if len(row) == 3}
            )
    return found


def commands(top: str, walk: float) -> Iterator[tuple[str, ...]]:
    """Yield what makes the environment again, with the same interpreter and the same packages."""
    settings, python = _settings(top), f"{top}/bin/python"
    version = ".".join((settings.get("version_info") or settings.get("version") or "3").split(".")[:2])
    candidates = (join(settings.get("home", ""), name) for name in (f"python{version}", "python3", "python"))
    interpreter = next(filter(os.path.exists, candidates), f"python{version}")
    shared = ("--system-site-packages",) if settings.get("include-system-site-packages") == "true" else ()
    # A project's own list of packages may name the indexes that have them.
    indexes = _INDEX_OPTION.findall(read_text(join(parent(top), "requirements.txt")))
    packages = [word for each in distributions(top, walk) for word in each.request]
    wanted = ("--no-deps", *(word for pair in indexes for word in pair), *packages)
    if "uv" not in settings:
        yield interpreter, "-m", "venv", *shared, top
        yield from [(python, "-m", "pip", "install", *wanted)] if packages else ()
        return
    yield "uv", "venv", "--allow-existing", "--python", interpreter, *shared, top
    if name_of(top) == ".venv" and os.path.exists(join(parent(top), "uv.lock")):
        yield "uv", "sync", "--frozen", "--python", interpreter  # only the lockfile knows each one's index
    yield from [("uv", "pip", "install", "--python", python, *wanted)] if packages else ()


def _settings(top: str) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(f"{top}/pyvenv.cfg").splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}
