"""The journal as people read it, and bringing back what it lists."""
