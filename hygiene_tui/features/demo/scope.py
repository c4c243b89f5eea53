"""A scope that reaches only the demo: its made-up home folder, on a simulated disk."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.units import GB
from hygiene_tui.engine.scope import Scope, read_scope
from hygiene_tui.features.demo.folder import demo_folder
from hygiene_tui.features.demo.home import build
from hygiene_tui.features.demo.stand_ins import stand_ins
from hygiene_tui.system.machine import Machine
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


class DemoMachine(Machine):
    has_services = False

    def __init__(self, home: str) -> None:
        self.top = home


@contextmanager
def demo_scope(config_file: str | None) -> Iterator[Scope]:
    """Build a home folder, and yield a scope that reaches nothing else. It is removed afterwards."""
    thresholds = read_scope((), config_file).config if config_file else None
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            handler = signal.signal(number, lambda received, _: sys.exit(128 + received))
            stack.callback(signal.signal, number, handler)
        try:
            home = stack.enter_context(demo_folder())
            stack.enter_context(_variables_for(home))
            room = os.statvfs(home)
            # Someone whose disk is nearly full gets a smaller demo.
            unit = 10_000 if room.f_bavail * room.f_frsize > 5 * GB else 1000
            build(home, unit)
        except OSError as error:
            raise HygieneError(
                f"cannot build the demo: {cause(error)}; set TMPDIR to a disk with room"
            ) from None
        scope = read_scope()
        if thresholds:
            scope = replace(
                scope, config=replace(scope.config, low=thresholds.low, critical=thresholds.critical)
            )
        scope = replace(scope, machine=DemoMachine(home), places=replace(scope.places, cwd=home))
        with simulated_disk(home, _DISK * unit), stand_ins(scope, unit):
            yield scope


@contextmanager
def _variables_for(home: str) -> Iterator[None]:
    environment = dict(os.environ)
    try:
        os.environ.clear()
        os.environ.update({name: value for name, value in environment.items() if name.startswith(_KEPT)})
        os.environ.update(HOME=home, TMPDIR=f"{home}/tmp", DOCKER_HOST=f"unix://{home}/no-engine")
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
