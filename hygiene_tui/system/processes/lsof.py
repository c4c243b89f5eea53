"""Run `lsof` and parse its listing: the only full view of open files where there is no /proc."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hygiene_tui.system import children, host

PATIENCE = 20.0
# No names looked up, no call that a dead mount blocks, no warnings; fields end with NUL.
_OPTIONS = ("-nPlbw", "-F0pcfatDiskn")
_REMARK = re.compile(r" (type=[A-Z]+.*|\((deleted|stat: .*|path (dev|inode)=.*)\))$")
_LETTERS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"\\": b"\\"}
# `^A` may be a control character or two plain ones, and only newer versions double a backslash.
_ESCAPINGS = tuple(
    re.compile(pattern)
    for pattern in (
        rb"\\x[0-9a-f]{2}|\\[bfnrt\\]",
        rb"\\x[0-9a-f]{2}|\\[bfnrt\\]|\^[@-_?]",
        rb"\\x[0-9a-f]{2}",
    )
)


@dataclass(frozen=True, slots=True)
class LsofEntry:
    pid: int
    command: str
    descriptor: str  # a number, or "cwd", "txt", "mem", ...
    kind: str  # "REG", "DIR", "unix", ...
    names: tuple[str, ...]  # every path that the printed name can stand for, the likeliest first
    writing: bool
    deleted: bool
    identity: tuple[int, int]
    size: int


def read_entries(pids: Sequence[int] | None = None) -> list[LsofEntry]:
    """Return the open files of `pids`, or of all. Raises OSError when lsof is missing, fails or hangs."""
    # cron's PATH lacks the folder where macOS keeps it.
    program = shutil.which("lsof") or shutil.which("lsof", path="/usr/sbin")
    if not program:
        raise OSError("lsof is not installed")
    command = [program, *_OPTIONS]
    if pids is not None:
        command += ["-p", ",".join(map(str, pids))]
    process = children.start(command, {"LC_ALL": "C", host.PROBE_MARKER: "1"})
    at_most = host.LONGEST if pids is None else host.PATIENCE  # a job's supervisor cannot wait long
    try:
        status, listing, _ = children.finish(process, PATIENCE, at_most)
    except TimeoutError as error:
        raise TimeoutError(f"lsof gave {error}") from None
    may_have_ended = status == 1 and pids is not None  # that status also says that one of `pids` has
    if status and not may_have_ended:
        raise OSError(f"lsof failed with status {status}")
    try:
        entries = [entry for entry in parse(listing) if entry.pid != process.pid]
    except ValueError:
        raise OSError("lsof printed something other than a listing") from None
    if pids is None and not any(entry.pid == os.getpid() for entry in entries):
        raise OSError("lsof left processes out")
    return entries


def parse(listing: bytes) -> Iterator[LsofEntry]:
    """The output of `lsof -F0`. Raises ValueError on a malformed number."""
    pid, command = 0, ""
    for line in os.fsdecode(listing).split("\0\n"):
        fields = {field[0]: field[1:] for field in line.split("\0") if field}
        if "p" in fields:
            pid, command = int(fields["p"]), fields.get("c", "")
        elif name := fields.get("n"):
            kind = fields.get("t", "")
            yield LsofEntry(
                pid=pid,
                command=command,
                descriptor=fields.get("f", ""),
                kind=kind,
                names=_possible_paths(name),
                writing=fields.get("a") in ("w", "u"),
                deleted=fields.get("k") == "0" or kind == "DEL" or fields.get("f") == "DEL",
                identity=(int(fields.get("D", "0"), 16), int(fields.get("i", "0"))),
                size=int(fields.get("s", "0")),
            )


def _possible_paths(printed: str) -> tuple[str, ...]:
    names = [_REMARK.sub("", printed), printed]
    if "\\" in printed or "^" in printed:
        names = [
            os.fsdecode(escaping.sub(_unescaped, os.fsencode(name)))
            for name in names
            for escaping in _ESCAPINGS
        ]
    return tuple(name for name in dict.fromkeys(names) if "\0" not in name)


def _unescaped(match: re.Match[bytes]) -> bytes:
    escape = match[0]
    if escape.startswith(b"^"):
        return b"\xff" if escape == b"^?" else bytes([escape[1] - 64])
    return _LETTERS.get(escape[1:]) or bytes([int(escape[2:], 16)])
