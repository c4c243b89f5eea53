"""Save the work in a worktree, then remove the worktree."""
