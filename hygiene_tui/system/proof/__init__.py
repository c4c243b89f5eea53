"""Prove that files come back, and read how. Walk helpers import this: standard library only."""
