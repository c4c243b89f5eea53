"""Linked git worktrees."""
