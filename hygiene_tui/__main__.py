import sys

# An agent waits for the brake before each command, so a disk with room is answered before any import.
if sys.argv[1:3] == ["hook", "event"] and sys.argv[4:5] in (["command"], ["after-command"]):
    from hygiene_tui.harness.preflight.room_to_spare import has_room

    if has_room(sys.argv[5:]):
        sys.exit()

from hygiene_tui.cli import main

main()
