"""Is there room to start?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.units import GB
from hygiene_tui.engine import disks
from hygiene_tui.engine.scope import Scope
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.volumes import read_mounts

BIG_WRITE = 10 * GB


@dataclass(frozen=True, slots=True)
class PreflightCheck:
    about: str
    ok: bool
    reason: str


def volume_of(scope: Scope, path: str) -> Volume:
    """Return the disk that holds the path, which need not exist yet. Raises HygieneError."""
    volumes, warnings = disks.read_volumes(scope, read_mounts(), [os.path.realpath(os.path.expanduser(path))])
    if not volumes:
        raise HygieneError(warnings[0] if warnings else f"{path} is not on a disk; name a folder on one")
    return volumes[0]


def room_for(volume: Volume, need: int) -> PreflightCheck:
    have = f"{volume.mount} has {words.size(volume.free)} free"
    left, needed, critical = volume.free - need, words.size(need), words.size(volume.critical)
    if volume.out_of_inodes:
        fault = f"{volume.mount} is out of inodes"
    elif left < 0:
        fault = f"{have}, less than the {needed} needed"
    elif left < volume.critical:
        fault = f"{have}; {needed} would leave {words.size(left)}, under the critical threshold of {critical}"
    elif need > BIG_WRITE and volume.free < volume.low:
        fault = f"{have}; a write over 10 GB must start above the low threshold of {words.size(volume.low)}"
    else:
        return PreflightCheck(
            "disk", True, f"{have}; {needed} leaves {words.size(left)}, above the critical {critical}"
        )
    return PreflightCheck("disk", False, f"{fault}; `hygiene purge` can make room")


def preflight(
    scope: Scope, path: str, need: int | None, memory: int | None, ports: Sequence[int]
) -> list[PreflightCheck]:
    answers = [] if need is None else [room_for(volume_of(scope, path), need)]
    if memory is not None:
        available = process_table.available_memory()
        reason = f"{words.size(available)} of memory is available, and {words.size(memory)} is needed"
        answers.append(PreflightCheck("memory", available >= memory, reason))
    for port in ports:
        problem = process_table.port_problem(port)
        answers.append(PreflightCheck("port", not problem, f"port {port} {problem or 'is free'}"))
    return answers
