"""Questions that only macOS answers. Each gives no answer on any surprise, and its caller does without."""

import os
import struct
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NamedTuple

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.system import children, host

# From <sys/attr.h> and <sys/sysctl.h>.
_RETURNED_ATTRS = 0x80000000
_PRIVATE_SIZE, _CLONE_ID, _CLONE_COUNT = 0x8, 0x100, 0x1000
_NO_FOLLOW, _EXTENDED = 0x1, 0x20
_CTL_KERN, _KERN_PROCARGS2 = 1, 49
_CORE_FOUNDATION = "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation"
_SINT64 = 4  # a CFNumberType

_WANTED = _PRIVATE_SIZE | _CLONE_ID | _CLONE_COUNT
_REQUEST = struct.pack("=HH5I", 5, 0, _RETURNED_ATTRS, 0, 0, 0, _WANTED)
_ANSWER = struct.Struct("=I16xIqQI")  # its length, the attributes that it holds, and their values
_MOST_ARGUMENTS = 1 << 20


class Sharing(NamedTuple):
    private: int  # bytes that no clone and no snapshot holds
    clone_id: int  # the same for files that share all their bytes
    clones: int  # how many those are, with this one


@cache
def _libc() -> Any:
    return host.libc()


def sharing(folder: int, name: str) -> Sharing | None:
    """Return what APFS says of a file in the open folder."""
    import ctypes

    answer = ctypes.create_string_buffer(2 * _ANSWER.size)
    room, options = ctypes.c_size_t(len(answer)), ctypes.c_ulong(_NO_FOLLOW | _EXTENDED)
    with suppress(AttributeError, OSError):
        if not _libc().getattrlistat(folder, os.fsencode(name), _REQUEST, answer, room, options):
            length, given, *values = _ANSWER.unpack_from(answer)
            if (length, given) == (_ANSWER.size, _WANTED):
                return Sharing(*values)
    return None


@cache
def _core_foundation() -> tuple[Any, Any]:
    """Return the library, and its key for the room that Finder shows."""
    import ctypes

    library = ctypes.CDLL(_CORE_FOUNDATION)
    return library, ctypes.c_void_p.in_dll(library, "kCFURLVolumeAvailableCapacityForImportantUsageKey")


def available_capacity(mount: str) -> int | None:
    """Return the disk's free bytes together with those that the system purges when it needs room."""
    import ctypes

    path, number, size = os.fsencode(mount), ctypes.c_void_p(), ctypes.c_int64()
    with suppress(AttributeError, OSError, ValueError), ExitStack() as held:
        library, key = _core_foundation()
        make_url = library.CFURLCreateFromFileSystemRepresentation
        ask, read = library.CFURLCopyResourcePropertyForKey, library.CFNumberGetValue
        make_url.restype, ask.restype, read.restype = ctypes.c_void_p, ctypes.c_bool, ctypes.c_bool
        # A URL remembers its answers, so each question takes a new one.
        if not (url := ctypes.c_void_p(make_url(None, path, ctypes.c_long(len(path)), True))):
            return None
        held.callback(library.CFRelease, url)
        if not ask(url, key, ctypes.pointer(number), None) or not number:
            return None
        held.callback(library.CFRelease, number)
        if read(number, ctypes.c_long(_SINT64), ctypes.pointer(size)):
            return size.value
    return None


def awake_since() -> float | None:
    """Return when the machine last woke or started."""
    import ctypes

    times = []
    for name in (b"kern.waketime", b"kern.boottime"):
        answer, size = (ctypes.c_int64 * 2)(), ctypes.c_size_t(16)  # a timeval
        with suppress(AttributeError, OSError):
            if not _libc().sysctlbyname(name, answer, ctypes.pointer(size), None, ctypes.c_size_t(0)):
                times.append(float(answer[0]))
    return max(times, default=None)


def local_snapshots(mount: str) -> tuple[str, ...] | None:
    """Return the names of the snapshots, such as Time Machine's, that hold on to the files of that disk."""
    with suppress(HygieneError):
        listed = children.call(["tmutil", "listlocalsnapshots", mount], timeout=5).splitlines()
        # An update's snapshot is of the system's volume.
        others = ("Snapshots for", "com.apple.os.update")
        return tuple(line for line in listed if line and not line.startswith(others))
    return None


def environment(pid: int) -> dict[str, str]:
    """Return a process's variables, also after it has set its title, when psutil finds none.

    A title overwrites the arguments and pads them with zeros, which psutil takes for the end.
    """
    import ctypes

    answer, size = ctypes.create_string_buffer(_MOST_ARGUMENTS), ctypes.c_size_t(_MOST_ARGUMENTS)
    question = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid)
    with suppress(AttributeError, OSError):
        if not _libc().sysctl(question, 3, answer, ctypes.pointer(size), None, ctypes.c_size_t(0)):
            (count,), block = struct.unpack_from("=i", answer), ctypes.string_at(answer, size.value)[4:]
            after_program = os.fsdecode(block.partition(b"\0")[2].lstrip(b"\0"))
            pairs = (entry.partition("=") for entry in after_program.split("\0")[count:])
            return {name: value for name, is_set, value in pairs if is_set}
    return {}
