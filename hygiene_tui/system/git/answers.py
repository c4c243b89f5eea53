"""Remember what git said about commits. A commit never changes, so neither does the answer."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from hygiene_tui.system.git.strict_git import StrictGit

Ids = ParamSpec("Ids")
Answer = TypeVar("Answer")
Question = Callable[Concatenate[StrictGit, Ids], Answer]


def remembered(most: int) -> Callable[[Question[Ids, Answer]], Question[Ids, Answer]]:
    """Keep the last `most` answers in memory, by repository and commit ids. An error is not kept.

    A number, or a yes or no, also goes to the git's own `answers`, which outlast the process.
    """

    def decorate(ask: Question[Ids, Answer]) -> Question[Ids, Answer]:
        answers: dict[object, Answer] = {}
        changing = threading.Lock()

        @wraps(ask)
        def recall(git: StrictGit, /, *ids: Ids.args, **named: Ids.kwargs) -> Answer:
            key = (ask.__name__, git.common_dir, _depth(git), ids, *named.items())
            lasting: dict[object, Answer] = {} if git.answers is None else git.answers
            with changing:
                for table in (answers, lasting):
                    if key in table:
                        return table[key]
            answer = ask(git, *ids, **named)
            if type(answer) in (int, bool):
                lasting[key] = answer
            with changing:
                answers[key] = answer
                if len(answers) > most:
                    del answers[next(iter(answers))]
            return answer

        return recall

    return decorate


def _depth(git: StrictGit) -> int:
    """Return a number that changes when a shallow clone is deepened, and its commits gain parents."""
    try:
        return os.stat(f"{git.common_dir}/shallow").st_ctime_ns
    except OSError:
        return 0
