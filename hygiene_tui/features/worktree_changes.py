"""What a worktree has that the default branch lacks: its last commits, and its diff."""

from dataclasses import dataclass

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.strict_git import StrictGit

_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")
_MOST_LINES = 20_000
# Unlike `git diff`, this never rewrites the index.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-index", "--no-ext-diff", "--no-textconv", "--no-color", "-M")


@dataclass(frozen=True, slots=True)
class Changes:
    commits: tuple[str, ...] = ()  # the newest first
    stat: str = ""


def summary(path: str) -> Changes:
    """Return nothing if git cannot tell."""
    try:
        git = StrictGit(path)
        commits = git.run("log", "-3", "--no-show-signature", "--no-color", "--format=%h %s", "HEAD", "--")
        return Changes(tuple(commits.splitlines()), git.run(*_DIFF, "--shortstat", _base(git), "--").strip())
    except (GitError, OSError):
        return Changes()


def diff(path: str) -> list[str]:
    """Return its commits and edits since it left the default branch, and its untracked files by name."""
    try:
        git = StrictGit(path)
        base = _base(git)
        counts = (row.split("\t")[:2] for row in git.run(*_DIFF, "--numstat", base, "--").splitlines())
        fits = sum(int(it) for pair in counts for it in pair if it.isdecimal()) <= _MOST_LINES
        lines = git.run(*_DIFF, "--stat=100", *(["--patch"] if fits else []), base, "--").split("\n")[:-1]
        untracked = git.run("ls-files", "-z", "--others", "--exclude-standard", "--directory").split("\0")[
            :-1
        ]
    except (GitError, OSError) as error:
        raise HygieneError(f"git cannot show it: {error}") from None
    too_long = [] if fits else [f"The diff is over {_MOST_LINES:,} lines long, so only its files are listed."]
    return [*(f"untracked: {name}" for name in untracked[:200]), *lines, *too_long]


def _base(git: StrictGit) -> str:
    """Return the newest commit that it shares with a default branch, or else its own."""
    tips = git.run("rev-list", "--ignore-missing", "--no-walk", *_BASES, "--").split()
    return (tips and git.answer("merge-base", "HEAD", *tips)) or "HEAD"
