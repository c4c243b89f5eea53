"""One index of what else names a path: links, settings, services and manifests."""
