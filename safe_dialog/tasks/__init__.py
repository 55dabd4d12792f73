"""ParlAI teachers."""
