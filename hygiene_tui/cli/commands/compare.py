"""`hygiene compare`: run an experiment's trials, and print how its harnesses differ."""

import os
from contextlib import closing

import click

from hygiene_tui.cli import options, output
from hygiene_tui.harness.compare import report
from hygiene_tui.harness.compare.experiment import read_experiment
from hygiene_tui.harness.compare.runner import open_context, own_environment, run_experiment


@click.command("compare")
@click.argument("file", shell_complete=options.FILES)
@options.config_option
@options.json_option
def command(file: str, config: str | None, as_json: bool) -> int:
    """Run fixed tasks under each harness, and say whether it changed the result or the cost.

    Each trial gets a fresh clone of the repository that holds FILE. Harnesses are compared with the
    first, and a lone one with its last run. Ctrl-C keeps the finished trials.

    \b
    FILE looks like this:
      repeats = 5
      retries = 1
      [[harness]]
      name = "with-gate"
      command = 'claude -p "$HYGIENE_PROMPT $HYGIENE_FEEDBACK"'
      [[task]]
      name = "fix-login"
      prompt = "Make the login test pass."
      check = "npm test"       # its output is the next attempt's feedback
      accept = "./accept.sh"   # optional; a failure is a bug that escaped

    \b
    Examples:
      hygiene compare harnesses.toml
    """
    experiment = read_experiment(file)
    with (
        closing(open_context(experiment, config)) as context,
        output.stoppable("stopping; the finished trials are kept", must_clean_up=True) as stop,
        output.progress(at_once=True) as show,
    ):

        def tell(line: str) -> None:
            if os.isatty(2):
                show("")
            output.complain(line)

        if experiment.dirty:
            tell(f"warning: the trials start from {experiment.commit[:8]}, without your uncommitted changes")
        if os.path.exists(f"{experiment.repository}/.gitmodules"):
            tell("warning: a trial's submodules are empty until a command of yours fetches them")
        kept = own_environment(os.environ, experiment.repository)
        changed = ", ".join(name for name in sorted(os.environ) if kept.get(name) != os.environ[name])
        if changed:
            tell(f"warning: trials share no virtualenv or checkout, so these are cut or unset: {changed}")
        outcome = run_experiment(context, experiment, stop=stop, show=show, tell=tell)
    if as_json:
        output.print_json(report.document(outcome))
    else:
        output.say(*report.lines(outcome))
    if outcome.obstacle:
        output.complain(outcome.obstacle)
        return 1
    return 0 if outcome.record.finished else 130
