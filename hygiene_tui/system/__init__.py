"""Read the machine: files, git, processes and disks. Nothing here changes it."""
