"""Ask git, without letting it write or run anything."""
