"""Talk to a container engine."""
