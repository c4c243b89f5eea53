"""Where runs go when the home folder cannot be written, as in an agent's sandbox."""

import errno
import os
import stat
import tempfile
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.paths import join, parent, upwards
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import Scope, read_scope
from hygiene_tui.store.runs import RunRecords

_SURELY_OVER = 2 * DAY  # a sandbox has its own pids, so we cannot ask whether its run is alive


def scope_for_jobs(config_file: str | None, root: str | None = None) -> Scope:
    """Return the usual scope, with the state and runs folders in the temp folder where they must be."""
    scope = read_scope((), config_file)
    places = scope.places
    has_state, has_runs = _can_write(places.state), root is not None or _can_write(places.runs)
    if has_state and has_runs:
        return scope
    with suppress(OSError):
        os.mkdir(_folder(places), 0o700)
    if not (fallback := fallback_places(places)):
        return scope
    state = places.state if has_state else fallback.state
    runs = places.runs if has_runs else fallback.runs
    return replace(scope, places=replace(places, state=state, runs=runs))


def fallback_places(places: Places) -> Places | None:
    """Return the places in the temp folder, or None unless they exist and are ours alone."""
    folder = _folder(places)
    with suppress(OSError):
        info = os.lstat(folder)
        if stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid() and not info.st_mode & 0o077:
            return replace(places, state=join(folder, "state"), runs=join(folder, "runs"))
    return None


def adopt_ended_runs(context: Context) -> None:
    """Move the records of scratch that sandboxed runs left to our own state, so that it expires.

    A sandboxed agent can write those records, so they may name only a fallback task folder, and no process.
    """
    fallback = fallback_places(context.scope.places)
    if not fallback or fallback.state == context.scope.places.state:
        return
    records = RunRecords(fallback.state)
    for run in records.read():
        over = run.state is RunState.KEPT or context.clock() - run.started > _SURELY_OVER
        if over and parent(os.path.realpath(run.folder)) == fallback.runs == parent(run.folder):
            with suppress(HygieneError):
                context.run_records.save(replace(run, boot="", processes=(), around=()))
                records.forget(run)


def _folder(places: Places) -> str:
    return join(places.temp, f"hygiene-{os.geteuid()}")


def _can_write(folder: str) -> bool:
    """Try to make a file there, since a sandbox does not show in the permissions. A full disk passes."""
    try:
        tempfile.TemporaryFile(dir=next(filter(os.path.exists, upwards(folder)))).close()
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return True
