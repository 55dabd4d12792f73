"""The guard inside other frameworks. Each module needs the extra of its own name."""
