"""Tell from a file's name, bytes and neighbours what it is, and from its users how it is held."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress

import psutil

from hygiene_tui.core.config.values import Config, Holding, Places, Root, RootKind
from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.paths import matches_parts, name_of, parent, relative, upwards, within
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.places import preset_roots
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS

_DATABASE_NAME = re.compile(
    r"\.(?:wal|rdb|mdb|ldb|sst|ibd|wt)$|-(?:wal|shm)$|^ib_logfile\d|bin(?:log)?\.\d{6}$"
)
# SQLite's database, its WAL in both byte orders, and its rollback journal.
_DATABASE_STARTS = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9")
_TEXT_LOG_IN_DATA_FOLDER = re.compile(r"(?:pg_)?log/[^/]+|[^/]+\.err|(?:mongod|server|postmaster)\.log")
_SAMPLE, _SAMPLES = 2**16, 16

# Stricter than `file_rules.is_log`, which judges a file in a folder that is known to hold logs.
_SAYS_LOG = r"(?:.*[-_.])?(?:(?:sys|error|access)?log|debug|std(?:out|err))"
_LOG_NAME = re.compile(
    rf"(?:{_SAYS_LOG}|.*\.err|messages)(?:[._-](?:\d[\dt:._-]*z?|old))*"
    rf"|{_SAYS_LOG}(?:[-_.]\d.*)?\.(?:txt|out|jsonl|ndjson)|(?:nohup|slurm|catalina|server|build).*\.out"
)
_WORK_NAME = re.compile(
    r"transcript|rollout|trajector|conversation|result|prediction"
    r"|(?<![a-z])(?:chat|session|history|answer|score|metric|sample|dataset)s?(?![a-z])"
    r"|\.(?:[ct]sv|sql)\b"
)
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_DOCUMENT = re.compile(
    r"\s*(?:[\[{]\s*\n|<[?!]|<html|#!|%PDF|From \S+ .*\n[\w-]+: |-----BEGIN|diff --git|--.*\n?.* dump)"
)
_SPEECH = re.compile(
    r"""^(?:\{.*["']role["']: ?["'](?:user|assistant)|\W{0,4}(?:assistant\W{0,2}(?::|$)|codex$)"""
    r"""|[\[\]\d:. -]*<[@+]?[a-z]\w*> )""",
    re.I | re.M,
)
_RECORD = re.compile(r"""\s*(?:\{\s*["']|\[\s*[\[{"'])""")
_ROW = re.compile(r'(?:"[^"]*"|[^\s,;]+)[,;\t]\S|\s*[-+.\de]+(?: +[-+.\de]+)+\s*$')
_LEVELS = "trace|debug|info|notice|warn|warning|error|fatal|critical"
_LOG_RECORD = re.compile(
    rf'(?:level|levelname|lvl|severity)": ?(?:"(?:{_LEVELS})"|[1-6]0,.*"msg")|^\{{"log":', re.I
)
_LOG_ROW = re.compile(rf"\b(?:{_LEVELS.upper()})\b|\t(?:{_LEVELS})\t")
_NUMBER = re.compile(r"\s*[-+]?[\d.]+(?:e[-+]?\d+)?\s*")
_TIME_OR_LEVEL = re.compile(rf"\d\d:\d\d:\d\d|\b(?:{_LEVELS})\b", re.I)


def is_database(path: str) -> bool:
    """Return whether the file is a database, a part of one, or its write-ahead log. Raises OSError."""
    name, folder = name_of(path), parent(path)
    if file_rules.DATABASE_FILE.search(name) or _DATABASE_NAME.search(name):
        return True
    if file_rules.valuable(name) is Valuable.DATABASE or _sample(path, 0).startswith(_DATABASE_STARTS):
        return True
    # LevelDB, RocksDB and Kafka call their data `000003.log`.
    beside = ("CURRENT", f"{name.removesuffix('.log')}.index")
    if re.fullmatch(r"\d{6,}\.log|MANIFEST-\d+|CURRENT", name) and _holds_any(folder, beside):
        return True
    data = next((each for each in upwards(folder) if _holds_any(each, file_rules.DATA_FOLDER_MARKERS)), None)
    return data is not None and not _TEXT_LOG_IN_DATA_FOLDER.fullmatch(relative(path, data))


def is_in_data_folder(folder: str) -> bool:
    return any(_holds_any(each, file_rules.DATA_FOLDER_MARKERS) for each in upwards(folder))


def database_among(folder: str, names: Collection[str]) -> str:
    """Return the name of a file in the folder that is a database or a part of one, if there is any."""
    for name in names:
        if file_rules.valuable(name) is Valuable.DATABASE or _DATABASE_NAME.search(name):
            return name
        if name.startswith("MANIFEST-") and "CURRENT" in names:
            return name
        with suppress(OSError):
            info = os.lstat(path := f"{folder}/{name}")
            is_paged = stat.S_ISREG(info.st_mode) and info.st_size and not info.st_size % 512
            if is_paged and _sample(path, 0).startswith(_DATABASE_STARTS):
                return name
    return ""


def is_in_bare_repository(path: str) -> bool:
    return any(
        all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))
        for folder in upwards(parent(path))
    )


def why_no_log(path: str, places: Places) -> str:
    """Return why the file is not both named and shaped like a log, or nothing if it is. Raises OSError."""
    name = name_of(path).lower()
    # By the default configuration: a preset that is turned off still knows a transcript.
    roots = [it for it in preset_roots(places, Config(), []) if it.kind is RootKind.LOGS]
    held = {it.holds for it in roots if _takes_in(it, path)}
    if Holding.TRANSCRIPTS in held or "/transcripts/" in path.lower():
        return "it lies among transcripts"
    if _WORK_NAME.search(name) or name_of(parent(path)).lower() == "results":
        return "its name speaks of a transcript or of results"
    is_a_tools = (held and name.endswith((".txt", ".jsonl"))) or re.search(r"/tasks/[^/]+\.output$", path)
    if not (is_a_tools or _LOG_NAME.fullmatch(name)):
        return "it is not named like a log"
    last = max(0, os.lstat(path).st_size - _SAMPLE)
    samples = [_sample(path, last * step // _SAMPLES) for step in range(_SAMPLES + 1)]
    return _why_not_log_text(samples, may_be_prose=name.endswith(".txt") and not is_a_tools)


def _takes_in(root: Root, path: str) -> bool:
    return within(path, root.path) and matches_parts(relative(path, root.path), root.pattern or "**")


def _why_not_log_text(samples: Iterable[bytes], may_be_prose: bool) -> str:
    """Judge pieces of a file, of which the first is its start. One piece that is no log's saves it."""
    # A writer that does not append leaves a gap of zeros in a log that was emptied before.
    texts = [text for each in samples if (text := each.strip(b"\0").decode(errors="replace"))]
    if not texts or any("\0" in text or len(_CONTROL.findall(text)) > len(text) / 20 for text in texts):
        return "it holds binary data"
    if _DOCUMENT.match(texts[0]):
        return "it starts like a document"
    if any(map(_SPEECH.search, texts)):
        return "it holds a conversation"
    # Only the first piece is known to begin with a line.
    pieces = [text.splitlines()[bool(number) :] for number, text in enumerate(texts)]
    if any(sum(map(_is_data, lines)) > len(lines) / 5 for lines in pieces):
        return "its lines are records or rows of data"
    if may_be_prose and any(
        sum(bool(_TIME_OR_LEVEL.search(it)) for it in lines) < len(lines) / 2 for lines in pieces
    ):
        return "it is a text file whose lines have no time or level"
    return "" if sum(map(len, pieces)) > 2 * len(pieces) else "it is not made of lines"


def _is_data(line: str) -> bool:
    if _RECORD.match(line):
        return not _LOG_RECORD.search(line)
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in re.split("[,;|]", line)[1:])
    return bool(_ROW.match(line) or numbers > 1) and not _LOG_ROW.search(line)


def is_mapped(path: str, pids: Iterable[int]) -> bool:
    """Return whether one of the processes maps the file. Only Linux says."""
    for pid in pids:
        with suppress(*PROCESS_ERRORS, AttributeError):
            if any(each.path == path for each in getattr(psutil.Process(pid), "memory_maps")()):  # noqa: B009
                return True
    return False


def all_append(path: str, pids: Iterable[int]) -> bool:
    """Return whether each of these writers is known to write at the end, wherever that is."""
    try:
        held = [each for pid in pids for each in psutil.Process(pid).open_files() if each.path == path]
    except PROCESS_ERRORS:
        return False
    flags = (getattr(each, "flags", os.O_WRONLY) for each in held)
    return all(each & os.O_APPEND or not each & (os.O_WRONLY | os.O_RDWR) for each in flags)


def _holds_any(folder: str, names: Iterable[str]) -> bool:
    return any(os.path.isfile(f"{folder}/{name}") for name in names)


def _sample(path: str, offset: int) -> bytes:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        return os.pread(fd, _SAMPLE, offset)
    finally:
        os.close(fd)
