"""Read the state of git repositories, without letting git write anything or run their programs."""
