"""Train a rewriter."""
