"""The script through which a scheduler starts each job, and what that script records beside itself.

It is a shell script, so that it can record that Python did not start.
"""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from hygiene_tui.store.files import make_folder, write_atomically

OURS = "Written by `hygiene schedule`"
LOG_BYTES = 65_536

# The output goes through a pipe and is saved afterwards: on a full disk the job must still run.
# `cd` sets PWD and OLDPWD, so it comes first: a root at `$PWD/tmp` must not become /tmp.
# The other jobs start in the same minute as the purge, which must not mistake their scan for use.
_SCRIPT = r"""# {ours}. Usage: sh launch.sh JOB COMMAND...
cd /
{settings}
[ "$1" = purge ] || export HYGIENE_PROBE=1
job=${{0%/*}}/$1; shift
true >"$job.started"
said=$({{ "$@"; printf ' %s' $?; }} 2>&1 </dev/null | tail -c {most})
status=${{said##* }}; said=$(printf %s "${{said% *}}")
printf '1 %s %s\n' "$status" "$(printf %s "$said" | tail -n 1)" >"$job.ended"
[ -z "$said" ] && [ "$status" = 0 ] && exit
[ -z "$said" ] || printf '%s\n' "$said"
{{ cat "$job.log" 2>/dev/null; printf '== %s, status %s\n%s\n' "$(date)" "$status" "$said"; }} |
  tail -c {most} >"$job.new" && mv -f "$job.new" "$job.log"
exit "$status"
"""
PROGRAMS = ("cat", "date", "mv", "tail")  # that the script runs


@dataclass(frozen=True, slots=True)
class Firing:
    """The last time that a job was started, and the last time that one ended, since it was installed."""

    started: float | None = None
    ended: float | None = None
    status: int | None = None  # None too if a full disk did not take it
    last_line: str = ""


def path_in(state: str) -> str:
    return f"{state}/schedule/launch.sh"


def is_launcher(word: str) -> bool:
    return word.endswith(path_in(""))


def log_of(launcher: str, job: str) -> str:
    return f"{os.path.dirname(launcher)}/{job}.log"


def script(settings: Mapping[str, str | None]) -> str:
    """Return the script. It sets these variables, and unsets those that are None."""
    lines = [f"export {name}={shlex.quote(value)}" for name, value in settings.items() if value is not None]
    lines.append(" ".join(["unset", *(name for name, value in settings.items() if value is None)]))
    return _SCRIPT.format(ours=OURS, settings="\n".join(lines), most=LOG_BYTES)


def write(launcher: str, text: str) -> None:
    """Raises OSError. Earlier firings no longer count, and their output stays."""
    make_folder(os.path.dirname(launcher))
    write_atomically(launcher, text)


def installed_at(launcher: str) -> float | None:
    return _changed(launcher, 0)


def last_firing(launcher: str, job: str, since: float) -> Firing:
    base = f"{os.path.dirname(launcher)}/{job}"
    started, ended = _changed(f"{base}.started", since), _changed(f"{base}.ended", since)
    try:
        with open(f"{base}.ended", errors="replace") as file:
            found = re.match(r"1 (\d{1,3}) (.*)", file.read(500))
    except OSError:
        found = None
    if not (found and ended):
        return Firing(started, ended)
    prefix = rf"^(?:hygiene|{re.escape(launcher)}: (?:line )?\d+): "
    return Firing(started, ended, int(found[1]), re.sub(prefix, "", found[2]))


def _changed(path: str, since: float) -> float | None:
    try:
        when = os.stat(path).st_mtime
    except OSError:
        return None
    return when if when >= since else None
