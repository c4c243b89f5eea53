"""The model and the policy: pure, with the time as an argument."""
