from hygiene_tui.cli import main

main()
