"""The questions of `hygiene init`. Each is asked only while it is open, and none writes anything."""

import shutil
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import click

from hygiene_tui.cli import output
from hygiene_tui.core.errors import HygieneError, UsageError
from hygiene_tui.core.roots import RootKind
from hygiene_tui.features import desktop
from hygiene_tui.features.init import offers, setup
from hygiene_tui.features.init.offers import SetupOffer
from hygiene_tui.features.init.setup import Answers, SetupState
from hygiene_tui.harness.hooks.install import HookChange, hook_offers

MOST_QUESTIONS = 4
_YES, _NO = ("y", "yes"), ("n", "no", "none")

T = TypeVar("T")
Texts = Callable[[], Mapping[str, str]]  # what `?` shows, by the file that each goes in


class Interview:
    def __init__(self, state: SetupState) -> None:
        self._state, self._scope = state, state.scope
        self.asked = 0

    def about_machine(self) -> Answers:
        roots, unattended, hooks = self._folders(), self._unattended(), self._hooks()
        return self._alerts(Answers(roots, unattended, hooks))

    def about_project(self, files: Sequence[SetupOffer], names: str) -> bool:
        return self._agrees(
            [f"This project lacks what `hygiene handoff` and its agents read: {names}."],
            "Add that? Nothing is overwritten.",
            lambda: {file.path: file.text for file in files},
        )

    def _folders(self) -> dict[str, RootKind]:
        if self._scope.config.roots:
            return {}
        proposed = offers.proposed_roots(self._scope.places)

        def read(answer: str) -> dict[str, RootKind]:
            if not answer or answer.lower() in _YES:
                return proposed
            if answer.lower() in _NO:
                return {}
            typed = setup.typed_roots(answer, self._scope.places)
            output.say(*setup.roots_lines(typed))
            return typed

        found = setup.roots_lines(proposed) or ["  Found none with agents' output or repositories."]
        keys = (
            "Enter for these, others to replace them, or none" if proposed else "type some, or Enter for none"
        )
        return self._ask(
            ["Folders to look after:", *found],
            f"Which folders? [{keys}]",
            read,
            lambda: {self._scope.config_file: offers.configuration(proposed)},
        )

    def _unattended(self) -> bool:
        state = self._state
        lacks_alert = self._scope.config.guard and "alert" not in state.jobs
        if "purge" in state.jobs and state.guard_is_decided and not lacks_alert:
            return False
        return self._agrees(
            list(setup.unattended_lines(state)),
            "Clean unattended?",
            lambda: setup.schedule_for(setup.with_guard(state), Answers(unattended=True)).texts,
        )

    def _hooks(self) -> tuple[HookChange, ...]:
        changes = tuple(hook_offers("" if self._scope.discovers else self._scope.config_file))
        if not changes:
            return ()
        agreed = self._agrees(
            ["Hooks record each session and give it scratch that expires. They block nothing."],
            f"Hook {', '.join(change.name for change in changes)}?",
            lambda: {change.path: change.text for change in changes},
        )
        return changes if agreed else ()

    def _alerts(self, answers: Answers) -> Answers:
        def texts() -> Mapping[str, str]:
            state = setup.with_guard(self._state) if answers.unattended else self._state
            return setup.schedule_for(state, answers).texts

        about = ["A scheduled check warns you of a low disk."]
        if self._scope.config.guard:
            about.append("It also runs the guard, which your configuration has on.")
        if self._state.alerts_are_decided:
            where = setup.destinations(self._scope.config)
            if not where or "alert" in self._state.jobs:
                return answers
            agreed = answers.unattended or self._agrees(about, f"Send alerts to {where}?", texts)
            return replace(answers, alerts=agreed)
        usual = "desktop" if desktop.notifier(self._scope) else "none"

        def read(answer: str) -> dict[str, object]:
            word = answer.lower() or usual
            if word in ("d", "desktop", *_YES):
                return {"desktop": True}
            if word in _NO:
                return {"desktop": False}
            return {"desktop": False, "command": setup.typed_command(answer, self._scope.places)}

        about.append("Type desktop, none, or a command to pipe it to, such as: mail -s disk ops")
        chosen = self._ask(about, f"Where should alerts go? [{usual}]", read, texts)
        return replace(answers, alert_settings=chosen, alerts=any(chosen.values()))

    def _agrees(self, about: Sequence[str], question: str, texts: Texts) -> bool:
        def read(answer: str) -> bool:
            if answer.lower() not in ("", *_YES, *_NO):
                raise UsageError("type y or n")
            return answer.lower() in _YES

        return self._ask(about, f"{question} [y/N]", read, texts)

    def _ask(self, about: Sequence[str], question: str, read: Callable[[str], T], texts: Texts) -> T:
        """Ask until `read` takes the answer. The end of the input ends the command, as Ctrl-C does."""
        if not self.asked:
            output.say("Nothing is written before the last answer. Type ? to see the files first.")
        self.asked += 1
        say_wrapped("", *about)
        while line := output.read_answer(question):
            try:
                if line.strip() != "?":
                    return read(line.strip())
                output.show_texts(texts())
            except HygieneError as error:
                output.complain(str(error))
        raise click.Abort


def say_wrapped(*lines: str) -> None:
    """Break lines between words. A path or a command's name is never cut."""
    width = min(shutil.get_terminal_size().columns, 100) - 1
    for line in lines:
        indent = "    " if line.startswith(" ") else ""
        parts = textwrap.wrap(
            line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        output.say(*parts or [""])
