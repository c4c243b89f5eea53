"""Read the TOML file that `hygiene compare` is given: its harnesses, its tasks and their limits."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hygiene_tui.core.config import toml
from hygiene_tui.core.config.toml import TomlTable, text
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.paths import name_pattern, parent, relative
from hygiene_tui.core.tools.agents import AGENT_DOT_FOLDERS, INSTRUCTIONS, PROJECT_SETTINGS
from hygiene_tui.core.units import HOUR, parse_age, parse_size
from hygiene_tui.harness.handoff.project import shell_command
from hygiene_tui.harness.runs.limits import JobLimits
from hygiene_tui.harness.runs.receipts import read_provenance
from hygiene_tui.store.settings import read_bytes
from hygiene_tui.system.git.git_command import Git
from hygiene_tui.system.git.git_files import checkout_around

_KEYS = ("version", "repeats", "retries", "timeout", "max_size", "need", "harness", "task")
_LONGEST_PROMPT = 100_000  # bytes; Linux refuses a variable over 128 KiB


@dataclass(frozen=True, slots=True)
class Harness:
    name: str
    command: str


@dataclass(frozen=True, slots=True)
class TrialTask:
    name: str
    prompt: str
    check: str
    accept: str  # empty when the check is all there is


@dataclass(frozen=True, slots=True)
class Experiment:
    file: str
    repository: str
    commit: str
    dirty: bool
    repeats: int
    retries: int
    limits: JobLimits  # of one trial
    harnesses: tuple[Harness, ...]
    tasks: tuple[TrialTask, ...]
    sources: str  # a digest of the commit's files, less those that make up a harness

    def work_of(self, task: TrialTask) -> str:
        """Return a digest of all that a trial of the task depends on, apart from its harness."""
        limits = (self.retries, self.limits.timeout, self.limits.max_size)
        return _digest(task.prompt, task.check, task.accept, limits, self.sources)


def read_experiment(path: str) -> Experiment:
    """Return the file's experiment, on the HEAD of its repository. Raises UsageError."""
    file = os.path.realpath(os.path.expanduser(path))
    if (data := read_bytes(file)) is None:
        raise UsageError(f"{path} does not exist; `hygiene compare --help` shows what to write in it")
    try:
        return _parse(file, TomlTable(toml.load(data), "", _KEYS))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _parse(file: str, top: TomlTable) -> Experiment:
    top.check_version()
    harnesses = tuple(
        Harness(table.required("name", text), table.required("command", shell_command))
        for table in top.tables("harness", ("name", "command"))
    )
    tasks = tuple(
        TrialTask(
            name=table.required("name", text),
            prompt=table.required("prompt", _prompt),
            check=table.required("check", shell_command),
            accept=table.value("accept", shell_command, ""),
        )
        for table in top.tables("task", ("name", "prompt", "check", "accept"))
    )
    _check_names("harness", [harness.name for harness in harnesses])
    _check_names("task", [task.name for task in tasks])
    repository, provenance = checkout_around(parent(file)), read_provenance(parent(file))
    if not repository or not provenance.commit:
        raise UsageError("it is not in a git repository with a commit; move it into the one to work on")
    return Experiment(
        file=file,
        repository=repository,
        commit=provenance.commit,
        dirty=bool(provenance.dirty),
        repeats=top.value("repeats", _count(1), 5),
        retries=top.value("retries", _count(0), 1),
        limits=JobLimits(
            need=top.value("need", parse_size, None),
            max_size=top.value("max_size", parse_size, None),
            timeout=top.value("timeout", parse_age, float(HOUR)),
        ),
        harnesses=harnesses,
        tasks=tasks,
        sources=_sources(repository, provenance.commit, relative(file, repository)),
    )


def _sources(repository: str, commit: str, own_name: str) -> str:
    harness_files = (*AGENT_DOT_FOLDERS, *INSTRUCTIONS, *PROJECT_SETTINGS)
    globs = (glob for name in harness_files for glob in (name, f"{name}/*", f"*/{name}"))
    is_of_harness = re.compile(name_pattern(globs)).match
    entries = (line.partition("\t") for line in Git(repository).run("ls-tree", "-rz", commit).split("\0"))
    return _digest(
        [(blob, tab, name) for blob, tab, name in entries if name != own_name and not is_of_harness(name)]
    )


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _check_names(table: str, names: Sequence[str]) -> None:
    if not names:
        raise UsageError(f"it has no {table}; add a [[{table}]] table")
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"two [[{table}]] tables are named {name[:40]!r}; give each its own name")


def _count(least: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if type(value) is not int or not least <= value <= 1000:
            raise UsageError(f"{repr(value)[:40]} is not usable; write a whole number from {least} to 1000")
        return value

    return read


def _prompt(value: object) -> str:
    if len(text(value).encode()) > _LONGEST_PROMPT:
        raise UsageError("it is over 100 kB; commit the text as a file, and name that in the prompt")
    return text(value)
