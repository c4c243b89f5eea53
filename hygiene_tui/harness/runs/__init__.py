"""`hygiene run` and the Python API: jobs with limits and a clean-up. Start at `jobs.RunningJob`."""
