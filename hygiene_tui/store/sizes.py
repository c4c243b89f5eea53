"""The record of sizes: past scans, samples of free space, and what sessions cost, in one SQLite file.

Several processes may write it at once. A failure costs samples and sets `problem`; nothing raises.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from heapq import nlargest
from typing import Any, TypeVar

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.sessions import SessionCost
from hygiene_tui.core.facts.space import HISTORY, Sample, thinned
from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.sizes import RECENTLY, Node, folded
from hygiene_tui.core.units import DAY, HOUR, MB, MINUTE
from hygiene_tui.store import files
from hygiene_tui.store.json_files import decode, encode

T = TypeVar("T")

ANY_SCOPE = ""  # of what earlier releases stored, which did not say
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE scans (mount TEXT, scope TEXT, whole INT, partial INT, time REAL,"
    " projects TEXT, tree BLOB)",
    "CREATE TABLE records (kind TEXT, key TEXT, time REAL, body BLOB, PRIMARY KEY (kind, key))",
)
_OLD_FILES = ("history.json", "sizes.json", "usage.json", "runaways.json")
# Up to each age, the first scan of each interval is kept.
_INTERVALS = ((MINUTE, 1), (15 * MINUTE, MINUTE), (2 * HOUR, 10 * MINUTE), (2 * DAY, HOUR), (HISTORY, DAY))
_MOST_NODES = 2000  # of each scan
_MOST_PROJECTS = 12  # of each scan
_MOST_BYTES = 16 * MB  # of all scans
_LOCK_TIMEOUT = 2  # seconds
_DAMAGE = (*files.DAMAGE, zlib.error)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class SizeStore:
    """Scans are compared only within a `scope`, since the roots decide where a hard link counts."""

    def __init__(self, state: str, scope: str = ANY_SCOPE) -> None:
        self._state, self._scope = state, scope
        self.path = f"{state}/sizes.db"
        self.problem = ""

    def add_scans(self, scans: Iterable[DiskScan]) -> None:
        def add(database: sqlite3.Connection) -> None:
            for scan in scans:
                _insert(database, scan, self._scope)
                _thin(database, scan.time)

        self._write(add)

    def nearest(self, scan: DiskScan, when: float) -> DiskScan | None:
        """Return that disk's earlier scan nearest to `when`. One that saw as much comes first."""

        def rank(row: tuple[int, str, bool, bool, float]) -> tuple[bool, float]:
            _, scope, whole, partial, time = row
            # Over a long period, the tasks' sizes from an earlier release are better than a short one.
            is_enough = whole or not scan.whole or (scope == ANY_SCOPE and scan.time - when > DAY)
            return partial or not is_enough, abs(time - when)

        def find(database: sqlite3.Connection) -> DiskScan | None:
            rows = database.execute(
                "SELECT rowid, scope, whole, partial, time FROM scans"
                " WHERE mount = ? AND scope IN (?, ?) AND time < ?",
                (json.dumps(scan.mount), self._scope, ANY_SCOPE, scan.time),
            )
            for number, *_ in sorted(rows, key=rank):
                with suppress(*_DAMAGE):
                    (tree,) = database.execute("SELECT tree FROM scans WHERE rowid = ?", (number,)).fetchone()
                    return _decoded(tree)
            return None

        return self._read(find, None)

    def last_scan_time(self, whole: bool) -> float:
        """Return when a disk was last scanned to the end; with `whole`, outside the roots too."""
        query = "SELECT max(time) FROM scans WHERE scope = ? AND whole >= ? AND NOT partial"
        return self._read(
            lambda database: database.execute(query, (self._scope, whole)).fetchone()[0] or 0, 0
        )

    def project_sizes(self, mount: str) -> list[tuple[float, dict[str, int]]]:
        """Return the biggest projects of each scan of that disk, the oldest scan first."""

        def read(database: sqlite3.Connection) -> list[tuple[float, dict[str, int]]]:
            query = "SELECT time, projects FROM scans WHERE mount = ? AND scope = ? ORDER BY time"
            rows = database.execute(query, (json.dumps(mount), self._scope))
            return [(time, json.loads(projects)) for time, projects in rows]

        return self._read(read, [])

    def free_space(self) -> dict[str, list[Sample]]:
        return self._read(_free_space, {})

    def add_free_space(self, samples: Mapping[str, Sequence[Sample]], now: float) -> None:
        def add(database: sqlite3.Connection) -> None:
            stored = _free_space(database)
            for mount, new in samples.items():
                _put(database, "free", mount, now, thinned(sorted({*stored.get(mount, ()), *new}), now))
            database.execute("DELETE FROM records WHERE time < ?", (now - HISTORY,))

        self._write(add)

    def writers(self, now: float) -> dict[str, str]:
        """Return the files that were lately seen growing, each with the name of its writer."""
        return self._read(lambda database: _get(database, "writer", now - RECENTLY), {})

    def add_writers(self, names: Mapping[str, str], now: float) -> None:
        def add(database: sqlite3.Connection) -> None:
            database.execute("DELETE FROM records WHERE kind = 'writer' AND time < ?", (now - RECENTLY,))
            known = _get(database, "writer")
            for path, name in names.items():
                _put(database, "writer", path, now, name or known.get(path, ""))

        if names:
            self._write(add)

    def sessions(self, since: float = 0) -> dict[str, SessionCost]:
        """Return the sessions that were measured since then, by key."""

        def read(database: sqlite3.Connection) -> dict[str, SessionCost]:
            return decode(_get(database, "session", since), dict[str, SessionCost])

        return self._read(read, {})

    def add_sessions(self, sessions: Sequence[SessionCost]) -> None:
        def add(database: sqlite3.Connection) -> None:
            for session in sessions:
                _put(database, "session", session.key, session.measured, encode(session))

        if sessions:
            self._write(add)

    def last_rows(self) -> bytes:
        """Return what `set_last_rows` was last given."""
        query = "SELECT body FROM records WHERE kind = 'rows'"
        row = self._read(lambda database: database.execute(query).fetchone(), None)
        return row[0] if row and isinstance(row[0], bytes) else b""

    def set_last_rows(self, rows: bytes, now: float) -> None:
        self._write(lambda database: _put_rows(database, rows, now))

    def _read(self, work: Callable[[sqlite3.Connection], T], otherwise: T) -> T:
        """Reading makes no store, unless there are old files to take over."""
        names = ("sizes.db", *_OLD_FILES)
        is_anything_stored = any(os.path.exists(f"{self._state}/{name}") for name in names)
        return self._attempt("read", work, otherwise) if is_anything_stored else otherwise

    def _write(self, work: Callable[[sqlite3.Connection], object]) -> None:
        self._attempt("write", work, None)

    def _attempt(self, verb: str, work: Callable[[sqlite3.Connection], T], otherwise: T) -> T:
        try:
            with closing(self._connect()) as database, database:
                self._upgrade(database)
                database.execute("BEGIN IMMEDIATE" if verb == "write" else "BEGIN")
                return work(database)
        except HygieneError as error:
            self.problem = str(error)
        except OSError as error:
            self.problem = f"cannot {verb} {self.path}: {cause(error)}"
        except (sqlite3.Error, *_DAMAGE) as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE_CODES:
                self._set_aside()
            else:
                self.problem = f"cannot {verb} {self.path}: {error}"
        return otherwise

    def _connect(self) -> sqlite3.Connection:
        if not os.path.exists(self.path):
            with files.exclusive(self._state):
                if not os.path.exists(self.path):  # so that it is private, and its folder's owner's
                    files.write_atomically(self.path, b"")
        database = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT, isolation_level=None)
        try:
            # On a disk that is being filled, a sync can take longer than an alert may.
            database.execute("PRAGMA synchronous = OFF")
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _upgrade(self, database: sqlite3.Connection) -> None:
        """Make the tables of a new store, and move into it what earlier releases stored."""
        if _version(database) > _VERSION:
            raise files.NewerFormat(self.path)
        if _version(database):
            return
        from hygiene_tui.store.old_sizes import OldSizes

        database.execute("PRAGMA auto_vacuum = FULL")
        database.execute("BEGIN IMMEDIATE")
        if _version(database):  # another process was quicker
            database.commit()
            return
        for statement in _SCHEMA:
            database.execute(statement)
        old = OldSizes(self._state)
        for scan in old.scans:
            _insert(database, scan, ANY_SCOPE)
        for mount, samples in old.free.items():
            _put(database, "free", mount, samples[-1][0], samples)
        for path, when, name in old.writers:
            _put(database, "writer", path, when, name)
        if old.rows:
            _put_rows(database, old.rows, old.rows_time)
        database.execute(f"PRAGMA user_version = {_VERSION}")
        database.commit()
        old.remove_files()
        self.problem = old.problem or self.problem

    def _set_aside(self) -> None:
        try:
            self.problem = files.set_aside(self.path)
        except HygieneError as error:
            self.problem = str(error)


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _get(database: sqlite3.Connection, kind: str, since: float = 0) -> dict[str, Any]:
    rows = database.execute("SELECT key, body FROM records WHERE kind = ? AND time >= ?", (kind, since))
    return {json.loads(key): json.loads(body) for key, body in rows}


def _put(database: sqlite3.Connection, kind: str, key: str, time: float, body: object) -> None:
    """Of two values, the later stays. Text goes in as JSON, since a path need not be UTF-8."""
    database.execute(
        "INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT (kind, key) DO UPDATE"
        " SET time = excluded.time, body = excluded.body WHERE excluded.time >= time OR kind = 'free'",
        (kind, json.dumps(key), time, json.dumps(body)),
    )


def _put_rows(database: sqlite3.Connection, rows: bytes, time: float) -> None:
    database.execute("REPLACE INTO records VALUES ('rows', '', ?, ?)", (time, rows))


def _free_space(database: sqlite3.Connection) -> dict[str, list[Sample]]:
    return decode(_get(database, "free"), dict[str, list[Sample]])


def _insert(database: sqlite3.Connection, scan: DiskScan, scope: str) -> None:
    projects = dict(nlargest(_MOST_PROJECTS, scan.projects.items(), key=lambda project: project[1]))
    row = (json.dumps(scan.mount), scope, scan.whole, bool(scan.gaps), scan.time, json.dumps(projects))
    database.execute("INSERT INTO scans VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, _encoded(scan)))


def _thin(database: sqlite3.Connection, now: float) -> None:
    """Keep the first scan of each interval and the latest, for each kind of scan; then what fits."""
    query = "SELECT rowid, time, length(tree), mount, scope, whole, partial FROM scans ORDER BY time"
    rows = database.execute(query).fetchall()
    first: dict[tuple[object, ...], int] = {}
    for number, time, _, *series in rows:
        for age, interval in _INTERVALS:
            if now - time <= age:
                first.setdefault((*series, interval, time // interval), number)
    kept, room = set(first.values()), _MOST_BYTES
    for number, time, size, *_ in reversed(rows):
        if (number in kept or time >= now) and size <= room:
            room -= size
        else:
            database.execute("DELETE FROM scans WHERE rowid = ?", (number,))


def _encoded(scan: DiskScan) -> bytes:
    """Only the biggest nodes and the tasks are stored, and of those only what a comparison needs."""
    biggest = nlargest(_MOST_NODES + 1, (node.size for node in scan.totals.values()))
    floor = max(scan.floor, biggest[-1] + 1) if len(biggest) > _MOST_NODES else scan.floor
    sizes = {path: Node(node.size, inode=node.inode, born=node.born) for path, node in scan.nodes.items()}
    nodes = sorted(folded(sizes, floor, scan.owners).items())
    fields = ("mount", "time", "used", "free", "tops", "gaps", "whole", "deleted", "containers", "owners")
    data = {name: getattr(scan, name) for name in fields}
    data |= {"floor": floor, "nodes": [(path, node.size, node.inode, node.born) for path, node in nodes]}
    return zlib.compress(json.dumps(data, separators=(",", ":")).encode(), 4)


def _decoded(tree: bytes) -> DiskScan:
    data = json.loads(zlib.decompress(tree))
    nodes = {path: Node(size, inode=inode, born=born) for path, size, inode, born in data["nodes"]}
    return DiskScan(**data | {"nodes": nodes, "tops": tuple(data["tops"]), "gaps": tuple(data["gaps"])})
