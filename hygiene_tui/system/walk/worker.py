"""The main loop of a helper process: it answers pickled calls until its input closes."""

import gc
import os
import pickle
import sys
from collections.abc import Callable, Sequence


class WorkerFault(Exception):
    """An unexpected error in a helper. Its text is the traceback, for the crash report."""


def _answer(function: Callable[..., object], arguments: Sequence[object]) -> object:
    try:
        return function(*arguments)
    except OSError as error:
        return error
    except Exception as error:
        import traceback

        return WorkerFault(f"{error!r}\n{traceback.format_exc()}")


def serve() -> None:
    os.nice(10)
    gc.disable()  # what a slice builds holds no cycles
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    try:
        while True:
            function, arguments = pickle.load(requests)
            answers.write(pickle.dumps(_answer(function, arguments), pickle.HIGHEST_PROTOCOL))
            answers.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)
