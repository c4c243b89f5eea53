"""The caches of package managers and build tools."""
