"""A process and the effect of a signal, in words. Names and commands are not escaped here."""

import shlex

from hygiene_tui.core import words
from hygiene_tui.core.report import Outcome
from hygiene_tui.features.processes.control import Signalled
from hygiene_tui.features.processes.describe import ProcessDescription


def facts(it: ProcessDescription) -> list[tuple[str, str]]:
    """Return labels and values for the dialog. Empty ones are left out."""
    rows = (
        ("Command", shlex.join(it.command) or it.process.name),
        ("Folder", it.folder),
        ("Age", words.span(it.age) + (", paused" if it.paused else "")),
        ("Children", words.some([f"{each.name} ({each.id.pid})" for each in it.children], 5)),
        ("Ports", ", ".join(map(str, it.ports))),
        ("Writing", words.some(it.writing)),
        ("Evidence", "; ".join(it.evidence)),
    )
    return [(label, value) for label, value in rows if value]


def warnings(it: ProcessDescription) -> list[str]:
    """Return what a signal would disturb."""
    found = []
    if it.agent and it.is_agent:
        found.append(f"This is a live agent ({it.agent.name}). Stopping it ends its session.")
    elif it.agent:
        found.append(f"It belongs to a live agent ({it.agent}), which may still need it.")
    found += (f"A live agent ({agent}) runs under it, and gets the signal too." for agent in it.agents_below)
    if it.run:
        found.append(f"It is part of the running job {it.run}.")
    return found


def outcome(it: Signalled) -> str:
    """Return one sentence on what the signal did."""
    if it.remaining:
        names = words.some([f"{each.name} ({each.id.pid})" for each in it.remaining])
        state = {Outcome.STOPPED: "Still running after TERM", Outcome.KILLED: "Still there after KILL"}
        return f"{state.get(it.wanted, f'Not {it.wanted}')}: {names}."
    others = sum(each != it.process for each in it.done)
    more = f", and {words.count(others, 'more process', 'more processes')}" if others else ""
    return f"{it.wanted.capitalize()} {it.process}{more}."
