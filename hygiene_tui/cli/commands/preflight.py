"""`hygiene preflight`: say whether there is room for some work before it starts."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.harness.preflight import preflight


@click.command("preflight")
@click.argument("path", default=".", shell_complete=options.FOLDERS)
@options.size_option("--need", "The space that the work will write.")
@options.size_option("--memory", "The memory that it needs.")
@click.option(
    "--port",
    "ports",
    type=click.IntRange(1, 65535),
    multiple=True,
    metavar="N",
    help="A port that must be free.",
)
@options.config_option
@options.json_option
def command(
    path: str, need: int | None, memory: int | None, ports: tuple[int, ...], config: str | None, as_json: bool
) -> int:
    """Exit 0 if the work fits, else 1 with the reason.

    A write must leave the critical threshold free. One over 10 GB must also start above the low threshold.

    \b
    Examples:
      hygiene preflight --need 20GB && ./clone-the-database
      hygiene preflight /data --need 5GB --memory 8GB --port 5432
    """
    if not path:
        raise UsageError("the path is empty; is a variable unset?")
    if need is None and memory is None and not ports:
        raise UsageError("nothing to check; add --need SIZE, such as --need 10GB")

    checks = preflight(read_scope((), config), path, need, memory, ports)
    ok = all(check.ok for check in checks)
    if as_json:
        listed = [{"name": check.about, "ok": check.ok, "reason": check.reason} for check in checks]
        output.print_json({"ok": ok, "checks": listed})
    else:
        output.say(*(f"{'pass' if check.ok else 'fail'}  {check.reason}" for check in checks))
    return 0 if ok else 1
