"""Scoring, and the networks that scoring loads."""
