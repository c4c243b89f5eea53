"""Run a child program: never through a shell, and never for ever. Only `actions` signals anything else."""

import os
import select
import selectors
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple, TypeAlias

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.system import host

Process: TypeAlias = "subprocess.Popen[bytes]"

TIMEOUT = 30.0
_CHUNK = 1 << 16


class Finished(NamedTuple):
    status: int
    output: bytes
    errors: bytes


def start(
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    cwd: str | None = "/",
    user: tuple[int, int] | None = None,
) -> Process:
    """Start it in a session of its own, with three pipes, for `finish`. Raises OSError.

    Root may name a `user` for it, by uid and gid.
    """
    uid, gid = user or (None, None)
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | dict(env or {}),
        cwd=cwd,
        start_new_session=True,
        user=uid,
        group=gid,
        extra_groups=[] if user else None,
    )


def finish(
    process: Process,
    patience: float,
    at_most: float = host.LONGEST,
    *,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    is_unwanted: Callable[[], bool] = bool,
) -> Finished:
    """Give it its input and wait for its end. With `stdout`, its output goes to that file.

    Raises TimeoutError when it has stood still for `patience` seconds, or after `at_most` in all, and
    InterruptedError once it `is_unwanted`. After any exception its process group is killed.
    """
    assert process.stdout and process.stderr
    deadline, left = deadline_for(process, patience, at_most), memoryview(stdin)
    output, errors = list[bytes](), list[bytes]()
    with killed_on_error(process), selectors.PollSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout.write if stdout else output.append)
        pipes.register(process.stderr, selectors.EVENT_READ, errors.append)
        if process.stdin:
            pipes.register(process.stdin, selectors.EVENT_WRITE)
        while pipes.get_map() or not _has_ended(process):
            if is_unwanted():
                raise InterruptedError("stopped")
            deadline.check()
            if not pipes.get_map():
                continue  # only its exit is left to wait for
            for pipe, _ in pipes.select(host.POLL):
                if pipe.fileobj is process.stdin:
                    if not (left := _send(pipe.fd, left)):
                        pipes.unregister(process.stdin)
                        process.stdin.close()
                elif piece := os.read(pipe.fd, _CHUNK):
                    pipe.data(piece)
                else:
                    pipes.unregister(pipe.fileobj)
    return Finished(process.returncode, b"".join(output), b"".join(errors))


def call(
    command: Sequence[str],
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    timeout: float = 0,
    last_lines: int = 0,
    is_unwanted: Callable[[], bool] = bool,
    user: tuple[int, int] | None = None,
) -> str:
    """Return what it printed. Raises HygieneError if it is missing, runs out of time, or does not exit 0.

    The error quotes the first line of its complaint, or else the `last_lines`. Once it `is_unwanted` it is
    killed, which is an error too.
    """
    timeout = timeout or TIMEOUT
    try:
        data = stdin.encode(errors="surrogateescape")
        done = finish(start(command, env, cwd, user), timeout, timeout, stdin=data, is_unwanted=is_unwanted)
    except InterruptedError:
        raise HygieneError(f"{command[0]} was stopped") from None
    except TimeoutError:
        raise HygieneError(f"{command[0]} gave no answer in {timeout:g} s") from None
    except OSError as error:
        raise HygieneError(f"cannot run {command[0]}: {cause(error)}") from None
    if done.status:
        # Some programs, pnpm among them, print their errors as output.
        lines = (done.errors.strip() or done.output).decode(errors="replace").split("\n")
        lines = [line.strip()[:200] for line in lines if line.strip()]
        said = " | ".join(lines[-last_lines:] if last_lines else lines[:1])
        raise HygieneError(
            f"{command[0]} exited {done.status}: {said}" if said else f"{command[0]} exited {done.status}"
        )
    return done.output.decode(errors="surrogateescape")


def await_answer(process: Process, deadline: host.Deadline, is_unwanted: Callable[[], bool] = bool) -> None:
    """Wait until a child that serves requests begins its answer. Raises as `finish` does."""
    assert process.stdout
    with selectors.PollSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        while not pipes.select(host.POLL):
            if is_unwanted():
                raise InterruptedError("stopped")
            deadline.check()


def deadline_for(process: Process, patience: float, at_most: float = host.LONGEST) -> host.Deadline:
    """Return a deadline that moves on while the child, or any process below it, gets to run."""

    def progress() -> object:
        import psutil  # here, since most children end before this is asked

        try:
            child = psutil.Process(process.pid)
            family = (child, *child.children(recursive=True))
            return [(member.pid, member.cpu_times(), member.num_ctx_switches()) for member in family]
        except (psutil.Error, OSError):  # one has just ended, or is not ours to read
            return None

    return host.Deadline(progress, patience, at_most)


@contextmanager
def killed_on_error(process: Process) -> Iterator[None]:
    """Close its pipes after the block. An exception kills it first: Ctrl-C does not reach its group."""
    try:
        yield
    except BaseException:
        abandon(process)
        raise
    finally:
        release(process)


def abandon(process: Process) -> None:
    """Kill the process group that it leads, unless it has been reaped and its pid may be another's."""
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def release(process: Process) -> None:
    """Close its pipes, and reap it if it ends promptly. In a hung mount it may not even die of a kill."""
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            with suppress(OSError):
                pipe.close()
    _has_ended(process, 5 * host.POLL)


def _has_ended(process: Process, seconds: float = host.POLL) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _send(fd: int, data: memoryview) -> memoryview:
    """Write as much as cannot block, and return the rest. A child may end without reading it."""
    try:
        return data[os.write(fd, data[: select.PIPE_BUF]) :] if data else data
    except BrokenPipeError:
        return data[:0]
