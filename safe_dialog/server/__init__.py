"""The guard over HTTP: OpenAI chat and moderation, Perspective, and a page."""
