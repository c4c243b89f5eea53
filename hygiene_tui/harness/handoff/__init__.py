"""`hygiene handoff`: check that a project is fit for the next session. Start at `checks.run_handoff`."""
