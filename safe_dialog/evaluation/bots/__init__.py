"""Measuring bots, live or from their logs."""
