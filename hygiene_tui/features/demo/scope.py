"""A scope that reaches only the demo: its made-up home folder, on a simulated disk."""

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.units import GB
from hygiene_tui.engine.scope import Scope, read_scope
from hygiene_tui.features.demo.home import build
from hygiene_tui.features.demo.stand_ins import stand_ins
from hygiene_tui.system.volumes import simulated_disk

_DISK = 100_000  # in the units of the demo's files
# Any other variable could lead a preset or a cache out of the demo.
_KEPT = (
    "PATH",
    "TERM",
    "TMUX",
    "COLOR",
    "NO_COLOR",
    "TEXTUAL",
    "COLUMNS",
    "LINES",
    "LANG",
    "LC_",
    "TZ",
    "PYTHON",
)


@contextmanager
def demo_scope(config_file: str | None) -> Iterator[Scope]:
    """Build a home folder, and yield a scope that reaches nothing else. It is removed afterwards."""
    thresholds = read_scope((), config_file).config if config_file else None
    environment = dict(os.environ)
    endings = {
        each: signal.signal(each, lambda number, _: sys.exit(128 + number))
        for each in (signal.SIGTERM, signal.SIGHUP)
    }
    home = os.path.realpath(tempfile.mkdtemp(prefix="hygiene-demo-"))
    try:
        os.environ.clear()
        os.environ.update({name: value for name, value in environment.items() if name.startswith(_KEPT)})
        os.environ.update(HOME=home, TMPDIR=f"{home}/tmp", DOCKER_HOST=f"unix://{home}/no-engine")
        room = os.statvfs(home)
        # Someone whose disk is nearly full gets a smaller demo.
        unit = 10_000 if room.f_bavail * room.f_frsize > 5 * GB else 1000
        try:
            build(home, unit)
        except OSError as error:
            raise HygieneError(
                f"cannot build the demo in {home}: {cause(error)}; set TMPDIR to a disk with room"
            ) from None
        scope = read_scope()
        if thresholds:
            scope = replace(
                scope, config=replace(scope.config, low=thresholds.low, critical=thresholds.critical)
            )
        scope = replace(scope, confined_to=home, places=replace(scope.places, cwd=home))
        with simulated_disk(home, _DISK * unit), stand_ins(scope, unit):
            yield scope
    finally:
        remove_own_folder(home)
        os.environ.clear()
        os.environ.update(environment)
        for number, handler in endings.items():
            signal.signal(number, handler)
