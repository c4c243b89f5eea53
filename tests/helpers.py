"""Build real layouts, and run the product on them."""

import base64
import hashlib
import io
import json
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from hygiene_tui.core.facts.world import AgeLimit
from hygiene_tui.core.item import ready
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply as purging
from hygiene_tui.engine import plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan, with_usage
from hygiene_tui.engine.scope import read_scope

DAY, MB, MIB = 86400, 10**6, 2**20
# Any process that carries it keeps the session alive, so each worker has its own.
SESSION = f"0b6f3c1e-5a44-4d0e-9c57-{os.getpid():012x}"
HYGIENE = (sys.executable, "-m", "hygiene_tui")


def write(path, content="x"):
    """A number allocates that many bytes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, int):
        with path.open("wb") as file:
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, content)
            else:
                file.write(bytes(content))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def age(path, days=40):
    when = time.time() - days * DAY
    for folder, folders, files in os.walk(path):
        for name in folders + files:
            os.utime(os.path.join(folder, name), (when, when), follow_symlinks=False)
    os.utime(path, (when, when), follow_symlinks=False)
    return path


def layout(top, files, days=40):
    for name, content in files.items() if isinstance(files, dict) else ((name, "x") for name in files):
        write(top / name, content)
    return age(top, days)


def expired_task(task, days=40):
    return layout(task, ["report.md", "node_modules/pkg/index.js"], days)


def published(package, cache, settings):
    """Put the folder in an npm cache as a tarball, name the cache in `settings`, return its integrity."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        archive.add(package, "package")
    digest = hashlib.sha512(packed.getvalue()).digest()
    name = digest.hex()
    write(cache / f"_cacache/content-v2/sha512/{name[:2]}/{name[2:4]}/{name[4:]}", packed.getvalue())
    write(settings, f"cache={cache}\n")
    return f"sha512-{base64.b64encode(digest).decode()}"


def installed(project, files, days=40):
    """Write a `node_modules` with one package, as npm leaves it, and return it."""
    package = layout(project / "node_modules/pkg", {"package.json": '{"version": "1.0.0"}'} | files)
    integrity = published(package, Path.home().parent / "npm-cache", Path.home() / ".npmrc")  # in no root
    record = {"packages": {"node_modules/pkg": {"version": "1.0.0", "integrity": integrity}}}
    write(project / "node_modules/.package-lock.json", json.dumps(record))
    return age(project, days) / "node_modules"


def state_of(top):
    """Everything that a change would show in."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files):
            info = os.lstat(path)
            found[path] = (
                info.st_ino,
                info.st_mode,
                info.st_mtime_ns,
                0 if stat.S_ISDIR(info.st_mode) else info.st_size,
            )
    return found


def du(path):
    return int(subprocess.run(["du", "-sk", path], capture_output=True, check=True).stdout.split()[0]) * 1024


def free(path):
    info = os.statvfs(path)
    return info.f_bavail * info.f_frsize


def git(folder, *arguments, days=40, check=True):
    when = f"{int(time.time() - days * DAY)} +0000"
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {
            f"GIT_{role}_NAME": "test",
            f"GIT_{role}_EMAIL": "test@example.invalid",
            f"GIT_{role}_DATE": when,
        }
    command = ["git", "-c", "protocol.file.allow=always", "-C", str(folder), *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def commit(folder, files, days=40):
    for name, content in files.items():
        write(folder / name, content)
    git(folder, "add", "-f", "--", *files)
    git(folder, "commit", "-m", "change", days=days)


def repository(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-b", "main")
    commit(folder, {".gitignore": "node_modules\n.env\n*.log\n", "app.js": "one\n", **files})
    return age(folder)


def worktree(main, path, *options):
    git(main, "worktree", "add", *(options or ("-b", path.name)), path)
    return age(path)


def configure(text="", file=None, **roots):
    """Write the user's configuration. Keywords are root kinds."""
    tables = "".join(
        f'[[roots]]\npath = {json.dumps(str(path))}\nkind = "{kind}"\n' for kind, path in roots.items()
    )
    return write(file or Path(os.environ["XDG_CONFIG_HOME"], "hygiene/config.toml"), f"{text}\n{tables}")


def with_archives(root):
    return f"[[roots]]\npath = {json.dumps(str(root))}\narchives = true\n"


def thresholds(low, critical):
    return f'[thresholds]\nlow = "{low}"\ncritical = "{critical}"\n'


ROOMY, LOW, CRITICAL = thresholds("2B", "1B"), thresholds("900PB", "1B"), thresholds("900PB", "800PB")


def open_context(*roots, clock=time.time, **options):
    return Context(read_scope([str(root) for root in roots], **options), clock)


def look(*roots, older_than=None, **options):
    with closing(open_context(*roots, **options)) as context:
        return scan(context, age_limit=AgeLimit(older_than))


def measured(*roots, whole=True, seconds=60, period=DAY, **options):
    """A scan with each disk's tree of sizes and its change, as `status` makes and records it."""
    with closing(open_context(*roots, **options)) as context:
        return with_usage(context, replace(scan(context), period=period), whole, seconds)


def items(*roots, **options):
    return {Path(item.path): item for item in look(*roots, **options).found.items}


def purge(*roots, marked=(), meanwhile=lambda: None, older_than=None, **options):
    """Preview, then apply. Returns each result by its path."""
    with closing(open_context(*roots, **options)) as context:
        found = scan(context, age_limit=AgeLimit(older_than)).found.items
        chosen = [*ready(found), *(item for item in found if Path(item.path) in marked)]
        plan = plans.plan(context, chosen, found)
        meanwhile()
        by = Authority.PERSON if marked else Authority.UNATTENDED
        report = purging.apply(context, Approval(plan, by, AgeLimit(older_than)))
    return {Path(result.path): result for result in report.results}


def survives(root, path, verdict, code, named=True, naming=""):
    """The verdict and code are right, a purge leaves it untouched, and the control goes.

    `naming` is a file or a process that the reason must name.
    """
    roots = [root] if named else []
    item = items(*roots)[path]
    assert (item.verdict, item.has_objection(Code(code))) == (verdict, True), item.objections
    assert naming in item.reason
    before = state_of(path)
    purge(*roots)
    assert os.path.lexists(path)
    assert state_of(path) == before
    assert not (root / "control/node_modules").exists()


def hygiene(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run([*HYGIENE, *map(str, arguments)], **options)
    assert "Traceback" not in (done.stderr or ""), done.stderr
    return done


def as_json(*arguments, status=0, **options):
    done = hygiene(*arguments, "--json", **options)
    assert done.returncode == status, done.stdout + done.stderr
    document = json.loads(done.stdout)
    assert document["schema"] == 1
    return document


def refused(done, *phrases):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert all(phrase in done.stderr for phrase in phrases), done.stderr


def python(code, *arguments):
    """A command that runs the code, says so, and then waits."""
    return (
        sys.executable,
        "-c",
        f"import os, sys, time\n{code}\nprint('ready', flush=True)\ntime.sleep(300)",
        *arguments,
    )


def eventually(condition, seconds=30):
    """The limit is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this")


def program(tmp_path, name, script):
    """Put a stand-in first on the PATH."""
    write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return tmp_path / "bin" / name


def mount(*arguments):
    assert os.environ.get("TESTS_IN_PRIVATE_MOUNTS"), "mark the test with `mounts`"
    Path(arguments[-1]).mkdir(parents=True, exist_ok=True)
    done = subprocess.run(["mount", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"cannot mount here: {done.stderr.splitlines()[0]}")
    return Path(arguments[-1])


def small_disk(path, size="64m", options=""):
    return mount("-t", "tmpfs", "-o", f"size={size}{options}", "tmpfs", path)


def live_on(disk, monkeypatch):
    """Move the home folder, with all of ours in it, and the temp folder to that disk."""
    for name, folder in (("HOME", "home"), ("TMPDIR", "tmp")):
        (disk / folder).mkdir()
        monkeypatch.setenv(name, str(disk / folder))
    for name, folder in (
        ("CONFIG", ".config"),
        ("STATE", ".local/state"),
        ("DATA", ".local/share"),
        ("CACHE", ".cache"),
    ):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(disk / "home" / folder))
    monkeypatch.chdir(disk / "home")
    return disk


def loop_disk(path, fstype, size=600 * MIB, options=""):
    needs(f"mkfs.{fstype}")
    image = path.with_suffix(".img")
    with image.open("wb") as file:
        file.truncate(size)
    subprocess.run([f"mkfs.{fstype}", "-q", image], check=True, capture_output=True)
    try:
        return mount("-o", f"loop{options}", image, path)
    finally:
        image.unlink()


def fill(disk):
    for number, chunk in enumerate((MIB, 4096, 1)):
        with (
            pytest.raises(OSError, match="No space"),
            open(disk / f"filler{number}", "wb", buffering=0) as file,
        ):
            while True:
                file.write(b"x" * chunk)
        os.sync()
