"""Our own versioned state."""
