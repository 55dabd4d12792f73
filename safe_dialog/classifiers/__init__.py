"""Offence and stance classifiers: inference, training and baselines."""
