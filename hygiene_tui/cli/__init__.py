"""The command line. Each command imports what it needs, so that all of them start quickly."""

import gc
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from hygiene_tui.core.errors import HygieneError, cause

_HELP = """Disk and session health for machines that run coding agents.

With no command, opens the dashboard. A ROOT is a folder whose children are tasks.

\b
Examples:
  hygiene                  the dashboard, on your configuration and the agent presets
  hygiene ~/agent-output   the dashboard, on one root
  hygiene demo             try it on a simulated disk
  hygiene purge --dry-run  what would go, and why
"""


def main() -> NoReturn:
    gc.set_threshold(50_000, 20, 100)  # imports and scans make many objects, and next to no cycles
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    threading.excepthook = lambda died: _explain(died.exc_value or died.exc_type())
    status = run(sys.argv[1:])
    gc.freeze()  # nobody need wait while Python collects garbage at exit
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command line and return its status. A failure is one line on stderr, never a traceback."""
    if arguments[:2] == ["hook", "event"]:
        return _answer_hook(arguments[2:])
    return _run_command(arguments)


def _run_command(arguments: list[str]) -> int:
    import click  # here, since an agent waits for each hook, and hooks need none of it

    from hygiene_tui.cli.output import complain
    from hygiene_tui.cli.table import CommandGroup

    group = CommandGroup("hygiene", help=_HELP, subcommand_metavar="[ROOT...] | COMMAND [ARGS]...")
    click.version_option(package_name="hygiene-tui", message="hygiene %(version)s")(group)
    try:
        return int(group.main(arguments, "hygiene", standalone_mode=False) or 0)
    except click.UsageError as error:
        command = error.ctx.command_path.removesuffix(" dashboard") if error.ctx else "hygiene"
        complain(f"{error.format_message().rstrip('.')}; see `{command} --help`")
        return 2
    except HygieneError as error:
        complain(str(error))
        return error.status
    except click.Abort:
        return 130
    except Exception as error:
        _explain(error)
        if isinstance(error, OSError):  # or Python would try the same failing write again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1


def _answer_hook(arguments: list[str]) -> int:
    """Return 2 only for the gate or the brake: an agent tool obeys that status, so no fault may give it."""
    try:
        from hygiene_tui.harness.hooks.events import answer

        reply = answer(arguments)
        # Unbuffered: a failed write would be tried again at exit, and change the status.
        os.write(1, reply.output.encode())
        if reply.block:
            os.write(2, f"{reply.block}\n".encode(errors="replace"))
            return 2
    except Exception as error:
        with suppress(Exception):
            _explain(error)
    return 0


def _explain(error: BaseException) -> None:
    from hygiene_tui.cli.output import complain

    try:
        from hygiene_tui.engine.faults import explain
    except Exception:  # no descriptor or memory is left, or the installation is broken
        complain(f"unexpected {type(error).__name__}: {cause(error)}; no crash report could be saved")
    else:
        complain(explain(error))
