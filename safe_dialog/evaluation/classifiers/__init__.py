"""Measuring classifiers against labels."""
