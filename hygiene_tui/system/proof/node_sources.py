"""Find each installed Node package in its manager's cache, starting from the manager's install record."""

import glob
import os
import re
from binascii import Error as BadBase64
from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from enum import Enum, auto
from typing import NamedTuple

from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.tools import node
from hygiene_tui.system.host import read_bytes, read_text

_NAME = r"(?:@[^/@\s\"']+/)?[^/@\s\"']+"
_INTEGRITY = re.compile(r"(sha\d+)-([\w+/]+=*)")


class SourceForm(Enum):
    """How the cache keeps a published package."""

    MISSING = auto()  # the cache no longer has it
    ARCHIVE = auto()  # a tarball or a zip in the cache
    LOCAL = auto()  # a tarball or a folder that the project names
    INDEX = auto()  # pnpm's list of its files' hashes
    FOLDER = auto()  # bun's unpacked copy


class Source(NamedTuple):
    form: SourceForm
    path: str = ""
    key: str = ""  # its row, if the path is a database


Sources = Mapping[str, Sequence[Source]]  # by a package's name, or by its folder as seen from the project
CacheFolders = Mapping[str, Sequence[str]]


def read_sources(manager: node.Manager, project: str, record: str, caches: CacheFolders) -> Sources:
    """Return what the text of the manager's record lists. Nothing is hashed or unpacked."""
    readers = {node.NPM: _npm, node.PNPM: _pnpm, node.YARN: _yarn, node.BERRY: _berry, node.BUN: _bun}
    sources: dict[str, list[Source]] = defaultdict(list)
    for name, source in readers[manager](project, record, caches):
        sources[name].append(source)
    return dict(sources)


def _npm(project: str, record: str, caches: CacheFolders) -> Iterator[tuple[str, Source]]:
    import json  # here, to keep start-up light

    moved = (f"{folder}/_cacache" for folder in _setting(project, ".npmrc", r"cache *= *"))
    folders = [*moved, *caches.get(node.NPM_CACHE.name, ())]
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        for path, package in json.loads(record)["packages"].items():
            address = package.get("resolved", "")
            if package.get("link") or package.get("inBundle") or "node_modules/" not in path:
                continue
            if address.startswith("file:"):
                yield path, _local(project, address)
                continue
            tarballs = (
                f"{folder}/content-v2/{algorithm}/{digest[:2]}/{digest[2:4]}/{digest[4:]}"
                for algorithm, digest in _digests(package.get("integrity", ""))
                for folder in folders
            )
            yield path, _first_existing(SourceForm.ARCHIVE, tarballs)


def _pnpm(project: str, record: str, caches: CacheFolders) -> Iterator[tuple[str, Source]]:
    store = next(_setting(project, "node_modules/.modules.yaml", r' *"?storeDir"?: *'), "")
    rows = _pnpm_rows(f"{store}/index.db") if store else {}
    entry = rf"\n  '?/?({_NAME})[@/]([^\n(']*)[^\n]*:(?:\n    resolution: \{{(.*)\}})?(?=\n)"
    for section in record.split("\npackages:")[1:]:
        for name, version, resolution in re.findall(entry, section.partition("\nsnapshots:")[0]):
            integrity = _INTEGRITY.search(resolution)
            if version.startswith("file:"):
                yield name, _local(project, version)
            elif integrity and integrity[0] in rows:
                yield name, Source(SourceForm.INDEX, f"{store}/index.db", rows[integrity[0]])
            else:
                release = f"{name.replace('/', '+')}@{version}"
                files = (
                    path
                    for _, digest in _digests(resolution)
                    for path in (
                        f"{store}/index/{digest[:2]}/{digest[2:64]}-{release}.json",  # pnpm 10
                        f"{store}/files/{digest[:2]}/{digest[2:]}-index.json",  # before
                    )
                )
                yield name, _first_existing(SourceForm.INDEX, files)


def _pnpm_rows(database: str) -> dict[str, str]:
    """Return the key of each package's row, by the package's integrity."""
    return {key.partition("\t")[0]: key for (key,) in _query(database, "SELECT key FROM package_index")}


def _query(database: str, statement: str, *values: str) -> list[tuple[str]]:
    """Return the rows, or none if it cannot be read. No file is made beside the database."""
    if not os.path.isfile(database):
        return []
    import sqlite3
    from urllib.parse import quote

    mode = "mode=ro" if os.path.exists(f"{database}-shm") else "immutable=1"
    address = f"file:{quote(os.fsencode(database))}?{mode}"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
        return connection.execute(statement, values).fetchall()
    return []


def _yarn(project: str, record: str, caches: CacheFolders) -> Iterator[tuple[str, Source]]:
    usual = (
        path for cache in (node.YARN_CACHE, node.YARN_CACHE_OF_ROOT) for path in caches.get(cache.name, ())
    )
    folders = [*_setting(project, ".yarnrc", r"-*cache-folder +"), *usual]
    entries = re.findall(rf'\n    "({_NAME})@([^"]*)": "([^"]*)"', record)
    for name, address in dict.fromkeys((name, address or wanted) for name, wanted, address in entries):
        if address.startswith(("file:", "link:", ".", "/")):
            yield name, _local(project, address.partition("#")[0])
            continue
        release = re.search(r"-(\d+\.\d+\.\d+[^/#]*)\.tgz(?:\?[^#]*)?(?:#(\w+))?$", address)
        slug = re.sub("[^@a-z0-9]+", "-", name).strip("-")
        stems = ("-".join(filter(None, release.groups())), release[1]) if release else ()
        tarballs = (
            f"{folder}/v6/npm-{slug}-{stem}{ending}/node_modules/{name}/.yarn-tarball.tgz"
            for folder in folders
            for stem in stems
            for ending in ("-integrity", "")
        )
        yield name, _first_existing(SourceForm.ARCHIVE, tarballs)


def _berry(project: str, record: str, caches: CacheFolders) -> Iterator[tuple[str, Source]]:
    from hashlib import sha512

    zips = berry_zips(project, caches)
    entry = rf'\n"({_NAME})@(?:virtual:\w+#)?([^"]+)":\n  locations:\n((?:    - .*\n)+)'
    for name, reference, locations in re.findall(entry, record):
        of_name = sha512(name.removeprefix("@").replace("/", "").encode()).hexdigest()
        archive = zips.get(sha512((of_name + reference).encode()).hexdigest()[:10])
        source = Source(SourceForm.ARCHIVE, archive) if archive else Source(SourceForm.MISSING)
        if reference.startswith("file:"):
            source = _local(project, re.split("#|::", reference)[0])
        yield from ((path, source) for path in re.findall(r'"(.*node_modules/.*)"', locations))


def berry_zips(project: str, caches: CacheFolders) -> dict[str, str]:
    """Return the zips of Yarn 2 and later, by the start of a hash of their package's name and reference."""
    moved = _setting(project, ".yarnrc.yml", "cacheFolder: *")
    folders = (*moved, f"{project}/.yarn/cache", *caches.get(node.BERRY_CACHE.name, ()))
    return {name.split("-")[-2]: join(folder, name) for folder in folders for name in _zips_in(folder)}


def _zips_in(folder: str) -> list[str]:
    with suppress(OSError):
        return [name for name in os.listdir(folder) if name.endswith(".zip") and name.count("-") > 1]
    return []


def _bun(project: str, record: str, caches: CacheFolders) -> Iterator[tuple[str, Source]]:
    copies = _bun_copies(caches.get(node.BUN_CACHE.name, ()))
    if record.startswith("#!"):  # the binary lockfile, in which only the names can be read
        yield from (
            (name, copy) for name, versions in copies.items() if name in record for _, copy in versions
        )
        return
    for name, version in dict.fromkeys(re.findall(rf'\["({_NAME})@([^"]+)"', record)):
        if version.startswith(("file:", ".", "/")):
            yield name, _local(project, version)
            continue
        # bun puts a hash in place of what follows the numbers of a version.
        numbers = re.split("[-+]", version)[0]
        found = [copy for cached, copy in copies.get(name, ()) if cached == numbers]
        yield from ((name, source) for source in found or [Source(SourceForm.MISSING)])


def _bun_copies(folders: Sequence[str]) -> dict[str, list[tuple[str, Source]]]:
    """Return the versions that bun has unpacked, by name. The key is the link that bun made afterwards."""
    copies: dict[str, list[tuple[str, Source]]] = defaultdict(list)
    for folder in folders:
        for path in (*glob.iglob("*@@@*", root_dir=folder), *glob.iglob("@*/*@@@*", root_dir=folder)):
            if release := re.fullmatch(rf"({_NAME})@(([\d.]+).*)", path):
                link = f"{folder}/{release[1]}/{release[2]}"
                copies[release[1]].append((release[3], Source(SourceForm.FOLDER, join(folder, path), link)))
    return copies


def pnpm_index(source: Source) -> bytes:
    if not source.key:
        return read_bytes(source.path, 10**8)
    rows = _query(source.path, "SELECT data FROM package_index WHERE key = ?", source.key)
    return os.fsencode(rows[0][0]) if rows else b""


def _digests(integrity: str) -> Iterator[tuple[str, str]]:
    for algorithm, encoded in _INTEGRITY.findall(integrity):
        with suppress(BadBase64, ValueError):
            yield algorithm, a2b_base64(encoded).hex()


def _first_existing(form: SourceForm, paths: Iterator[str]) -> Source:
    return next((Source(form, path) for path in paths if os.path.isfile(path)), Source(SourceForm.MISSING))


def _local(project: str, address: str) -> Source:
    path = address.removeprefix("file:").removeprefix("link:")
    return Source(SourceForm.LOCAL, os.path.normpath(os.path.join(project, path)))


def _setting(project: str, file: str, key: str) -> Iterator[str]:
    """Yield the folder that a setting names, in the project's file and then in the user's."""
    for path in (join(project, file), os.path.expanduser(f"~/{file}")):
        if found := re.search(rf"""(?m)^{key}["']?([^"'\r\n]*[^"',\s])""", read_text(path, 10**8)):
            yield os.path.normpath(os.path.join(parent(path), os.path.expanduser(found[1])))
