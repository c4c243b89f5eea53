"""`hygiene compare`: run the same tasks under each harness. Start at `runner.run_experiment`."""
