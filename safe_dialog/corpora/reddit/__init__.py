"""Threads from Reddit: from dump files, or from the live API."""
