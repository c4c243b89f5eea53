"""Show what a worktree has that the default branch lacks: its last commits, and its diff."""

from dataclasses import dataclass

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.strict_git import StrictGit

_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")
_MOST_LINES = 20_000
_MOST_UNTRACKED = 200
# Unlike `git diff`, this never rewrites the index.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-index", "--no-ext-diff", "--no-textconv", "--no-color", "-M")


@dataclass(frozen=True, slots=True)
class WorktreeSummary:
    commits: tuple[str, ...] = ()  # the newest first
    stat: str = ""


def summary(path: str) -> WorktreeSummary:
    """Return its last commits and the size of its diff. Both are empty if git cannot tell."""
    try:
        git = StrictGit(path)
        commits = git.run("log", "-3", "--no-show-signature", "--no-color", "--format=%h %s", "HEAD", "--")
        return WorktreeSummary(
            tuple(commits.splitlines()), git.run(*_DIFF, "--shortstat", _base(git), "--").strip()
        )
    except (GitError, OSError):
        return WorktreeSummary()


def diff(path: str) -> list[str]:
    """Return its commits and edits since it left the default branch, and its untracked files by name."""
    try:
        git = StrictGit(path)
        base = _base(git)
        counts = (row.split("\t")[:2] for row in git.run(*_DIFF, "--numstat", base, "--").splitlines())
        fits = sum(int(count) for pair in counts for count in pair if count.isdecimal()) <= _MOST_LINES
        options = ["--stat=100", "--patch"] if fits else ["--stat=100"]
        patch = git.run(*_DIFF, *options, base, "--")
        untracked = git.run("ls-files", "-z", "--others", "--exclude-standard", "--directory")
    except (GitError, OSError) as error:
        raise HygieneError(f"git cannot show it: {error}") from None
    lines = [f"untracked: {name}" for name in untracked.split("\0")[:-1][:_MOST_UNTRACKED]]
    lines += patch.split("\n")[:-1]
    if not fits:
        lines.append(f"The diff is over {_MOST_LINES:,} lines long, so only its files are listed.")
    return lines


def _base(git: StrictGit) -> str:
    """Return the newest commit that it shares with a default branch, or else its own."""
    tips = git.run("rev-list", "--ignore-missing", "--no-walk", *_BASES, "--").split()
    if not tips:
        return "HEAD"
    return git.answer("merge-base", "HEAD", *tips) or "HEAD"
