"""Find the session that a hook recorded for a project."""

import os
from dataclasses import dataclass
from typing import Any

from hygiene_tui.store.baselines import baseline_file
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.session_ties import carried_by


@dataclass(frozen=True, slots=True)
class RecordedSession:
    id: str  # the agent tool's own
    started: float
    baseline: dict[str, Any]  # for `Baseline.from_json`


def project_of(folder: str) -> str:
    """Return the checkout around the folder, or the folder itself outside git."""
    real = os.path.realpath(folder)
    return git_files.checkout_around(real) or real


def latest_session(state_folder: str, project_folder: str) -> RecordedSession | None:
    """Return the project's session that we run in, else its newest. Only one with a baseline counts."""
    project = project_of(project_folder)
    runs = RunRecords(state_folder).sessions()
    for run in sorted(runs, key=lambda run: (carried_by(os.environ, run), run.started), reverse=True):
        if run.session and run.session.project == project:
            baseline = baseline_file(state_folder, run.id).read_or_empty().baseline
            if baseline is not None:
                return RecordedSession(run.session.id, run.started, baseline)
    return None
