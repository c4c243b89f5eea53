"""Tell logs and databases from other files, by name, first bytes and neighbouring files.

Every path that deletes or empties a log asks here, so a transcript or a table of results named `.log` stays.
"""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from functools import cached_property
from importlib import import_module

from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.paths import join, name_of, relative, upwards
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules import file_rules


class LogPlace(IntEnum):
    """Where a file lies. The later the place, the less a file's name has to say that it is a log."""

    ELSEWHERE = auto()
    LOGS_ROOT = auto()
    DEBUG_LOGS = auto()  # an agent tool's
    TRANSCRIPTS = auto()  # an agent tool's too; they expire by their name alone


# SQLite's database, its WAL in both byte orders, and its rollback journal.
_DATABASES = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9")
SIDE_FILES = ("-wal", "-shm", "-journal", ".wal")  # what SQLite and DuckDB add to a database's name
_ONE_FILE = re.compile(r"\.(?:db3?|sqlite3?|vscdb|duckdb)$", re.IGNORECASE)
_OF_DATA_FOLDERS = frozenset((*file_rules.DATA_FOLDER_MARKERS, "CURRENT", "partition.metadata", "lock.mdb"))
# LevelDB, RocksDB and Kafka call their data `000003.log`.
_SEGMENT = re.compile(r"\d{6,}\.\w+|(?:MANIFEST|OPTIONS)-\d+|CURRENT")
_SERVER_LOG = re.compile(r"(?:pg_)?log/[^/]+|[^/]+\.err|(?:mongod|server|postmaster)\.log")

_ZIP, _ZSTD = b"PK\3\4", b"\x28\xb5\x2f\xfd"
_UNPACKERS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma", _ZSTD: "compression.zstd"}
_PACKED = (*_UNPACKERS, _ZIP, b"\x1f\x9d", b"\x04\x22\x4d\x18", b"LPKSHHRH")  # .Z, lz4, systemd's journal
_SMALL = 2**13  # bytes that are read whole

_ROTATION = re.compile(r"(?:[._-](?:\d[\dt:]*z?|old|bak|current|gz|bz2|xz|zst|lz4|zip|z))+$")
_SAYS_LOG = r"(?:.*[-_.])?(?:(?:sys|error|access)?log|debug|std(?:out|err))"
_LOG_NAME = re.compile(
    rf"(?:{_SAYS_LOG}|.*\.err|messages)(?:[._-](?:\d[\dt:]*z?|old))*"
    rf"|{_SAYS_LOG}(?:[-_.]\d.*)?\.(?:txt|out|jsonl|ndjson)|(?:nohup|slurm|catalina|server|build).*\.out"
)
_LOG_ENDING = re.compile(r".\.(?:logs?|(?:std)?(?:out|err)|output|trace|journal)$")
_LOG_WORD = file_rules.any_word(
    r"(?:sys|mail|last|fail|error|access)?log|debug|trace|std(?:out|err)|out(?:put)?|err(?:or)?"
    r"|message|console|dmesg|event"
)
_WORK_NAME = re.compile(
    r"transcript|rollout|trajector|conversation|result|prediction"
    r"|(?<![a-z])(?:chat|session|history|answer|score|metric|sample|dataset)s?(?![a-z])"
    r"|\.(?:[ct]sv|sql)\b"
)

_CONTROL = bytes((*range(0x01, 0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)))
_DOCUMENT = re.compile(
    r"\s*(?:[\[{]\s*\n|<[?!]|<html|#!|%PDF|From \S+ .*\n[\w-]+: |-----BEGIN|diff --git|--.*\n?.* dump)"
)
_SPEECH = re.compile(
    r"""\n(?:\{.*["']role["']: ?["'](?:user|assistant)|\W{0,4}+(?:assistant\W{0,2}(?::|$)|codex$)"""
    r"""|[\[\]\d:. -]*+<[@+]?[a-z]\w*> )""",
    re.M,
)
_RECORD = re.compile(r"""\s*(?:\{\s*["']|\[\s*[\[{"'])""")
_NUMBER = r"[,;|]\s*+[-+]?[\d.]++(?:e[-+]?\d+)?\s*+(?![^,;|])"
_ROW = re.compile(r'(?:"[^"]*"|[^\s,;]++)[,;\t]\S|\s*+[-+.\de]++(?: +[-+.\de]++)+\s*$')
_TWO_NUMBERS = re.compile(f"{_NUMBER}.*?{_NUMBER}")
_LEVELS = "trace|debug|info|notice|warn|warning|error|fatal|critical"
_LOG_RECORD = re.compile(
    rf'(?:level|levelname|lvl|severity)": ?(?:"(?:{_LEVELS})"|[1-6]0,.*"msg")|^\{{"(?:log|debug|error)": ?"',
    re.I,
)
_LOG_ROW = re.compile(rf"\b(?:{_LEVELS.upper()})\b|\t(?:{_LEVELS})\t")
_TIME_OR_LEVEL = re.compile(rf"\d\d:\d\d:\d\d|\b(?:{_LEVELS})\b", re.I)
_SPOT_CHECKS = 6  # lines of a sample that show whether the rest are worth counting


def log_place(root: Root) -> LogPlace:
    """Return what sort of place a `logs` root is."""
    if root.behaviour.holds_transcripts:
        return LogPlace.TRANSCRIPTS
    return LogPlace.DEBUG_LOGS if root.preset else LogPlace.LOGS_ROOT


class Classifier:
    """Judges the regular files of one folder. Its methods raise OSError for a file that cannot be read."""

    def __init__(self, folder: str, place: LogPlace = LogPlace.ELSEWHERE) -> None:
        self._folder, self._place = folder, place
        self._is_among_work = "/transcripts/" in f"{folder.lower()}/" or name_of(folder).lower() == "results"

    @cached_property
    def data_folder(self) -> str:
        """The database server's folder that this one is or lies in, if there is any."""
        return next((top for top in upwards(self._folder) if _holds(top, file_rules.DATA_FOLDER_MARKERS)), "")

    def is_database(self, name: str, start: bytes | None = None) -> bool:
        """Whether it is a database, a part of one, or its write-ahead log. `start` is its first bytes."""
        path = join(self._folder, name)
        if self._has_database_name(name) or (_start(path) if start is None else start).startswith(_DATABASES):
            return True
        return bool(self.data_folder) and not _SERVER_LOG.fullmatch(relative(path, self.data_folder))

    def databases_among(self, files: Mapping[str, os.stat_result]) -> list[str]:
        """Return those that are a database or a part of one. Only files of whole pages are opened."""
        found = []
        for name, info in files.items():
            has_pages = stat.S_ISREG(info.st_mode) and info.st_size and not info.st_size % 512
            with suppress(OSError):
                if self._has_database_name(name) or (has_pages and self.is_database(name)):
                    found.append(name)
        return found

    def one_file_database(self, name: str) -> str:
        """Return the name of the database that this file is, or is a side file of.

        It is empty for any other file, and for the files of a database that is a whole folder.
        """
        mains = [name.removesuffix(ending) for ending in SIDE_FILES if name.endswith(ending)]
        for main in mains or [name]:
            path = join(self._folder, main)
            if os.path.isfile(path) and not os.path.islink(path) and not self.data_folder:
                is_named = _ONE_FILE.search(main) and self._has_database_name(main)
                if is_named or _start(path).startswith(_DATABASES[0]):
                    return main
        return ""

    def why_no_log(self, name: str, length: int) -> str:
        """Return why the file is not both named and shaped like a log, or nothing if it is."""
        if self._place is LogPlace.TRANSCRIPTS:
            return "" if has_log_name(name, self._place) else "it is not named like a transcript"
        if self._is_among_work or _WORK_NAME.search(name.lower()):
            return "its name speaks of a transcript or of results"
        if not has_log_name(name, self._place):
            return "it is not named like a log"
        path, bare = join(self._folder, name), _ROTATION.sub("", name.lower())
        samples = _samples(path, length) if length else [b""]
        if self.is_database(name, samples[0]):
            return "it is part of a database"
        if samples[0].startswith(_PACKED):
            samples = _unpacked_starts(path, samples[0])
            if not (samples or _LOG_NAME.fullmatch(bare) or _LOG_ENDING.search(bare)):
                return "it cannot be unpacked, and its name does not say that it is a log"
        # A writer that does not append leaves a gap of zeros in a log that was emptied before.
        samples = [text for sample in samples if (text := sample.strip(b"\0"))]
        if not samples:
            return "it holds binary data" if length and self._place is LogPlace.ELSEWHERE else ""
        return _why_not_log_text(samples, bare.endswith(".txt") and self._place is not LogPlace.DEBUG_LOGS)

    def _has_database_name(self, name: str) -> bool:
        if _SEGMENT.fullmatch(name) and _holds(
            self._folder, ("CURRENT", "partition.metadata", f"{name.partition('.')[0]}.index")
        ):
            return True
        if name.endswith((".log", ".txt")) or name == "Thumbs.db":
            return False
        return bool(file_rules.DATABASE_FILE.search(name)) or file_rules.valuable(name) is Valuable.DATABASE


def is_database_folder(names: Collection[str], databases: Sequence[str]) -> bool:
    """Whether a folder with these names, of which `databases_among` gave some, is one database."""
    has_marker = not _OF_DATA_FOLDERS.isdisjoint(names)
    return any(has_marker or _SEGMENT.fullmatch(name) for name in databases)


def has_log_name(name: str, place: LogPlace) -> bool:
    """Whether the name could be that of a log in such a place. Only a folder of logs has compressed ones."""
    if name.endswith(".log") and not name.startswith("."):
        return True
    if place is LogPlace.ELSEWHERE:
        return bool(_LOG_NAME.fullmatch(name.lower()))
    bare = _ROTATION.sub("", name.lower())
    stem, dot, ending = bare.rpartition(".")
    if bare.startswith(".") or file_rules.valuable(bare):
        return False
    is_json = bool(dot) and ending in ("json", "jsonl", "ndjson")
    if _LOG_ENDING.search(bare) or (place is not LogPlace.LOGS_ROOT and (is_json or ending == "txt")):
        return True
    # These endings, and none at all, are used for much else.
    if file_rules.speaks_of_data(stem or ending) or file_rules.is_authored(bare):
        return False
    says_log = bool(_LOG_WORD.search(file_rules.as_words(name)))
    is_dated = bare != name.lower() or bool(re.search(r"\d{2}|[-_.]\d", bare))
    return says_log if is_json else (not dot or ending == "txt") and (is_dated or says_log)


def is_packed(path: str) -> bool:
    return _start(path).startswith(_PACKED)


def _why_not_log_text(samples: Sequence[bytes], may_be_prose: bool) -> str:
    """Judge pieces of a file, of which the first is its start. One piece that is no log's saves it."""
    texts = [sample.decode("utf-8", "replace").removeprefix("\ufeff") for sample in samples]
    for sample, text in zip(samples, texts, strict=True):
        odd = len(sample) - len(sample.translate(None, _CONTROL)) + text.count("\ufffd")
        if b"\0" in sample or odd > max(2, len(text) / 20):
            return "it holds binary data"
    if _DOCUMENT.match(texts[0]):
        return "it starts like a document"
    if _SPEECH.search("\n".join(["", *texts]).lower()):
        return "it holds a conversation"
    pieces = [text.splitlines() for text in texts]
    if all(len(lines) < 2 for lines in pieces) and sum(map(len, samples)) >= _SMALL:
        return "it is not made of lines"
    # A later piece may begin within a line, and a long one may end within one.
    for number, (text, lines) in enumerate(zip(texts, pieces, strict=True)):
        if len(lines) > 1 and not text.endswith("\n"):
            del lines[-1]
        if number > 0:
            del lines[:1]
    if any(map(_is_table, pieces)):
        return "its lines are records or rows of data"
    if may_be_prose and _is_prose([line for lines in pieces for line in lines]):
        return "it is a text file whose lines have no time or level"
    return ""


def _is_table(lines: Sequence[str]) -> bool:
    return any(map(_is_data, _spot_check(lines))) and sum(map(_is_data, lines)) > len(lines) / 5


def _is_prose(lines: Sequence[str]) -> bool:
    if len(lines) < _SPOT_CHECKS or all(map(_TIME_OR_LEVEL.search, _spot_check(lines))):
        return False
    return sum(bool(_TIME_OR_LEVEL.search(line)) for line in lines) < len(lines) / 2


def _spot_check(lines: Sequence[str]) -> Sequence[str]:
    return lines[:: len(lines) // _SPOT_CHECKS | 1]  # an odd step, as lines often come in pairs


def _is_data(line: str) -> bool:
    if _RECORD.match(line):
        return not _LOG_RECORD.search(line)
    return bool(_ROW.match(line) or _TWO_NUMBERS.search(line)) and not _LOG_ROW.search(line)


def _holds(folder: str, names: Iterable[str]) -> bool:
    return any(os.path.isfile(join(folder, name)) for name in names)


def _start(path: str) -> bytes:
    return _samples(path, 16)[0]


def _samples(path: str, length: int) -> list[bytes]:
    """Return a small file whole, and else pieces from its start to its end: more and longer for a big one."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if length <= _SMALL:
            return [os.read(fd, length)]
        size, steps = min(max(length // 256, 2**12), 2**16), min(1 + length // 2**16, 16)
        return [os.pread(fd, size, (length - size) * step // steps) for step in range(steps + 1)]
    finally:
        os.close(fd)


def _unpacked_starts(path: str, start: bytes) -> list[bytes]:
    """Return nothing if it is damaged, or this Python has no module for its format."""
    with suppress(Exception):  # each format has errors of its own
        if start.startswith(_ZIP):
            with import_module("zipfile").ZipFile(path) as archive:
                return [archive.open(name).read(_SMALL) for name in archive.namelist()[:16]]
        module = next(module for magic, module in _UNPACKERS.items() if start.startswith(magic))
        with import_module(module).open(path) as file:
            return [file.read(_SMALL)]
    return []
