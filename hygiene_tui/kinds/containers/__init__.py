"""A container engine's images, build cache and volumes. No folder is walked for them."""
