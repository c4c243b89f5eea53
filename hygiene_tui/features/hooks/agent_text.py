"""What the hooks say to the agent. It costs the agent context, so it is short."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts import space
from hygiene_tui.features.handoff.history import handoffs_file
from hygiene_tui.features.handoff.results import CheckResult, Finding
from hygiene_tui.store import settings
from hygiene_tui.system.volumes import read_mounts, read_usage

_MOST_LISTED = 25


def greeting(places: Places, config_file: str, scratch: str, project: str, is_tmpdir: bool) -> str:
    """Return where scratch goes, then the last handoff's result and each low disk, if there are any."""
    where = f"{scratch} (your $TMPDIR)" if is_tmpdir else scratch
    lines = [
        f"hygiene: put temporary files, throwaway scripts and downloads in {where}, not in the project.",
        "That folder is deleted some time after this session, so keep nothing of value there.",
        "Before you finish, stop the servers and remove the worktrees that you no longer need.",
        *_last_handoff(places.state, project),
        *_low_disks(places, config_file, (project, scratch)),
    ]
    return "\n".join(map(words.printable, lines))


def litter_list(findings: Sequence[Finding], project: str) -> str:
    """Return the gate's message: a line for each finding, up to a limit."""
    rest = len(findings) - _MOST_LISTED
    lines = [
        f"hygiene: these appeared in {project} during this session.",
        *(f"- {it.location}: {it.kind}: {it.detail}" for it in findings[:_MOST_LISTED]),
        *([f"- and {rest:,} more; `hygiene handoff` lists them all"] if rest > 0 else []),
        "Clean up those that you made and that are not wanted. Leave the rest, and say why.",
    ]
    return "\n".join(map(words.printable, lines))


def _last_handoff(state: str, project: str) -> Iterator[str]:
    for record in handoffs_file(state).read_or_empty().get(project, [])[-1:]:
        faults = [
            f"{check.name} {'failed' if check.result is CheckResult.FAIL else 'was not checked'}"
            for check in record.checks
            if check.result in (CheckResult.FAIL, CheckResult.UNCHECKED)
        ]
        result = "was clean" if record.clean else f"was not clean: {', '.join(faults)}"
        yield f"The last `hygiene handoff`, {words.span(time.time() - record.time)} ago, {result}."


def _low_disks(places: Places, config_file: str, folders: Sequence[str]) -> Iterator[str]:
    config = Config()
    with suppress(HygieneError):  # the default thresholds are better than silence
        config = settings.load_config(config_file, places.env, required=False)
    for mount in dict.fromkeys(map(read_mounts().filesystem, folders)):
        with suppress(OSError):
            usage = read_usage(mount)
            volume = space.with_thresholds(usage, config.low, config.critical)
            if usage.total and volume.level is not space.Level.OK:
                state = f"{volume.level}: {words.size(volume.free)} free on {volume.mount}"
                yield f"Disk space is {state}. Avoid large installs, builds and copies, or ask first."
