"""A container engine's images, build cache and volumes."""
