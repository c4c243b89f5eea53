"""`python -m hygiene_tui`, which is also how the installed hooks call us."""

import sys

# An agent waits for the brake before each command, so a disk with room is answered before any import.
if sys.argv[1:3] == ["hook", "event"] and sys.argv[4:5] in (["command"], ["after-command"]):
    from hygiene_tui.harness.hooks.fast_path import has_room

    if has_room(sys.argv[5:]):
        sys.exit()

from hygiene_tui.cli import main

main()
