"""ParlAI agents: thin adapters over SafeBot and Guard."""
