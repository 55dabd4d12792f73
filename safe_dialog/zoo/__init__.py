"""Model names, manifests and the bundled weights."""
