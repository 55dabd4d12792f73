"""Measuring classifiers and bots."""
