"""Find what else needs a path: the links, settings, services and manifests that name it."""
