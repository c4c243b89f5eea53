"""Start jobs under `run`, and read what they leave."""

import json
import os
import shlex
import signal
import sys
import time
from contextlib import suppress

from helpers import (
    DAY,
    HYGIENE,
    hygiene,
    purge,
)

WRAPPER = shlex.join(HYGIENE)
PORTABLE = (
    sys.executable,
    "-c",
    "from hygiene_tui.system import host; host.LINUX = False; from hygiene_tui.cli import main; main()",
)


def run(script, *options, **more):
    return hygiene("run", *options, "--", "sh", "-c", script, **more)


def receipt_in(runs):
    (file,) = runs.glob("*/receipt.json")
    return json.loads(file.read_text())


def purge_later():
    return purge(clock=lambda: time.time() + 3 * DAY)


def end(pid):
    with suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGKILL)


def finish(job):
    job.stdin.write("\n")
    job.stdin.flush()
    assert job.wait() == 0
