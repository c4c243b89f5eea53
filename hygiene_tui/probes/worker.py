"""The far end of a helper process: it answers calls until its input closes."""

import gc
import os
import pickle
import sys


def serve() -> None:
    os.nice(10)
    gc.disable()  # what a slice builds holds no cycles
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    try:
        while True:
            function, arguments = pickle.load(requests)
            answers.write(pickle.dumps(function(*arguments), pickle.HIGHEST_PROTOCOL))
            answers.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)
