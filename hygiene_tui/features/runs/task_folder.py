"""Make a run's task folder, and put the run on record."""

import getpass
import os
import re
import time
from base64 import b32encode
from collections.abc import Sequence
from contextlib import suppress

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.remove import remove_if_empty
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.engine.context import Context
from hygiene_tui.system.processes import process_table


def make_run(context: Context, command: Sequence[str], root: str, name: str, keep_on_failure: bool) -> Run:
    """Make the run's folders and record, and return it. Raises HygieneError, and then leaves nothing."""
    now = context.clock()
    run_id = _new_id(now, name)
    folder, wrapper = f"{root}/{run_id}", process_table.identify(os.getpid())
    assert wrapper
    made = [folder, f"{folder}/evidence", f"{folder}/scratch"]
    run = None
    try:
        os.makedirs(root, exist_ok=True)
        for each in made:
            os.mkdir(each, 0o700 if each.endswith("/scratch") else 0o777)
        run = Run(
            id=run_id,
            folder=folder,
            command=tuple(command),
            user=_user(),
            started=now,
            boot=process_table.boot_id(),
            wrapper=wrapper,
            scratch_inode=os.stat(made[-1]).st_ino,
            shortcut=shortcut.make(folder, os.environ),
            around=process_table.runs_around(),
            keep_on_failure=keep_on_failure,
        )
        context.run_records.save(run)
    except (OSError, HygieneError) as error:
        if run:
            shortcut.remove(run)
        for each in reversed(made):
            remove_if_empty(each)
        raise HygieneError(
            f"cannot make a task in {root}: {cause(error)}; make room, or name another root"
        ) from None
    return run


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def _new_id(now: float, name: str) -> str:
    """Return the minute, six random characters, and as much of the name as is safe in a path."""
    minute, unique = time.strftime("%y%m%d-%H%M", time.localtime(now)), b32encode(os.urandom(5))[:6]
    plain = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[:40]
    return f"{minute}-{unique.decode().lower()}-{plain}".rstrip("-")
