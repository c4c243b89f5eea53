"""Account for a disk, and name what filled it."""
