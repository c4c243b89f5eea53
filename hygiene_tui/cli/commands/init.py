"""`hygiene init`: ask the set-up questions on a terminal, or write only the files with `--yes`."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import click

from hygiene_tui.cli import options, output, setup_questions
from hygiene_tui.cli.commands import hook
from hygiene_tui.cli.setup_questions import Interview, say_wrapped
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.engine.scope import existing_folder, read_scope
from hygiene_tui.features import alert
from hygiene_tui.features.init import offers, setup
from hygiene_tui.features.init.offers import SetupOffer
from hygiene_tui.features.init.setup import Answers, SetupState
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.upcoming import read_upcoming

_SetupStep = tuple[str, Callable[[], object]]  # what to say if it fails, and what to do


@click.command("init")
@click.argument("folder", default=".", metavar="[DIR]", shell_complete=options.FOLDERS)
@click.option("--yes", "-y", is_flag=True, help="Write the files without asking, and turn nothing on.")
@click.option("--show", is_flag=True, help="Print the files that --yes would write, and write nothing.")
@click.option("--config", metavar="FILE", shell_complete=options.FILES, help="Write the configuration there.")
def command(folder: str, yes: bool, show: bool, config: str | None) -> int:
    """Set this machine up, in four questions at most. Nothing that you wrote is overwritten.

    It asks which folders to look after, whether to clean unattended, whether to hook the agent tools, and
    where to send alerts. Run again, it asks only what is still open. In a project, that includes the files
    that `hygiene handoff` needs, and a section for each instruction file, such as AGENTS.md.

    With --yes it writes only the configuration and the project's files.

    \b
    Examples:
      hygiene init
      hygiene init ~/code/shop --yes
    """
    folder = existing_folder(folder)
    if output.has_terminal() and not (yes or show):
        return _set_up(folder, config)
    for offer in offers.offers(folder, config):
        if offer.present:
            output.say(f"{offer.path} is already set up, and stays as it is.")
        elif show:
            output.show_texts({offer.path: offer.text})
        elif yes or not offer.in_project:  # the configuration is what was asked for
            _write(offer)
        else:
            output.say(f"Left {offer.path} alone, as there is no terminal to ask on; --yes writes it.")
    if not show:
        _mention_the_rest(config)
    return 0


def _write(offer: SetupOffer) -> None:
    offers.accept(offer)
    output.say(f"{'Added to' if offer.appends else 'Wrote'} {offer.path}.")


def _mention_the_rest(config: str | None) -> None:
    output.say(
        "",
        "This turned nothing on. `hygiene init` asks about that on a terminal. In a script:",
        "  `hygiene schedule install --yes` schedules the alert and the weekly purge.",
        "  `hygiene hook install --yes` records each agent session and what it leaves.",
        "  `reclaim = true` under [guard] lets the alert delete idle scratch on a low disk.",
    )
    with suppress(HygieneError):  # other commands explain a configuration that cannot be read
        output.say(*setup.archive_lines(read_scope((), config).config))


def _set_up(folder: str, config: str | None) -> int:
    """Ask, then take every step even if one fails. Return 1 if any did."""
    state = setup.read_state(config)
    files = [offer for offer in offers.for_project(folder) if not offer.present]
    names = ", ".join(os.path.basename(offer.path) for offer in files)
    interview = Interview(state)
    answers = interview.about_machine()
    is_put_off = bool(files) and interview.asked == setup_questions.MOST_QUESTIONS
    if is_put_off or not (files and interview.about_project(files, names)):
        files = []
    output.say("" if interview.asked else "Everything is set up already.")
    status = 0
    for failure, step in _steps(state, answers, files, config):
        try:
            step()
        except (HygieneError, OSError) as error:
            output.complain(f"{failure}: {cause(error) if isinstance(error, OSError) else error}")
            status = 1
    state = setup.read_state(config)
    say_wrapped("", *setup.closing_lines(state, read_upcoming(state.scope, time.time())))
    if is_put_off:
        say_wrapped(f"Run `hygiene init` again for this project's own files: {names}.")
    return status


def _steps(
    state: SetupState, answers: Answers, files: Sequence[SetupOffer], config: str | None
) -> Iterator[_SetupStep]:
    def schedule() -> None:
        configured = setup.read_state(config)
        proposal = setup.schedule_for(configured, answers)
        scheduling.install(proposal)
        output.say(
            f"Scheduled with {proposal.backend}.", *scheduling.access_warnings(configured.scope, proposal)
        )

    def write_project_files() -> None:  # as one step, since the last file marks the project as set up
        for offer in files:
            _write(offer)

    yield "your answers are not saved", partial(setup.write_configuration, state, answers)
    if answers.unattended or answers.alerts:
        yield "the schedule is not installed", schedule
    for change in answers.hooks:
        yield f"{change.name} is not hooked", partial(hook.put_in_place, change)
    yield "the project is not set up", write_project_files
    if answers.alerts:
        for channel, send in alert.trial_alerts(setup.read_state(config).scope).items():
            yield f"the test alert did not reach {channel}", partial(_say_result, send)


def _say_result(send: Callable[[], str]) -> None:
    say_wrapped(send())
