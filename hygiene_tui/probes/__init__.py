"""Read the world: trees, volumes, git, processes, containers. Nothing here changes it."""
