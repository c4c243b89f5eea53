"""A clean filter that turns a file into its LFS pointer and stores nothing.

Git starts this file as a script, in place of the program that the repository names. It speaks git's
long-running filter protocol (`man gitattributes`), and imports nothing of ours. Each argument is
`ID:OID` for a file that was hashed before.
"""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator

_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_LONGEST_POINTER = 1024


def pointer_for(chunks: Iterable[bytes]) -> bytes:
    """Return what git-lfs would commit. An empty file and a pointer stand for themselves."""
    digest, size, start = hashlib.sha256(), 0, b""
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        start += chunk[: _LONGEST_POINTER - len(start)]
    if size == 0 or (size < _LONGEST_POINTER and start.startswith(_VERSION)):
        return start
    return _pointer(digest.hexdigest(), size)


def id_of(path: str | bytes) -> str:
    """Return a name for this state of the file, or nothing."""
    try:
        info = os.lstat(path)
    except OSError:
        return ""
    return f"{info.st_ino}-{info.st_ctime_ns}-{info.st_size}"


def _pointer(oid: str, size: int) -> bytes:
    return b"%soid sha256:%s\nsize %d\n" % (_VERSION, oid.encode(), size)


def _receive() -> Iterator[bytes]:
    while length := int(sys.stdin.buffer.read(4) or b"0", 16):
        yield sys.stdin.buffer.read(length - 4)


def _send(*packets: bytes) -> None:
    sys.stdout.buffer.write(
        b"".join(b"%04x%s" % (len(packet) + 4, packet) for packet in packets if packet) + b"0000"
    )
    sys.stdout.buffer.flush()


def _serve() -> None:
    list(_receive())
    _send(b"git-filter-server\n", b"version=2\n")
    list(_receive())
    _send(b"capability=clean\n")
    known = dict(argument.split(":") for argument in sys.argv[1:])
    while request := b"".join(_receive()):
        oid = known.get(id_of(request.partition(b"\npathname=")[2].partition(b"\n")[0]))
        pointer = _pointer(oid, sum(map(len, _receive()))) if oid else pointer_for(_receive())
        _send(b"status=success\n")
        _send(pointer)
        _send()


if __name__ == "__main__":
    _serve()
