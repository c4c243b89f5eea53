"""What was read from the machine. The policy decides from these values alone."""
