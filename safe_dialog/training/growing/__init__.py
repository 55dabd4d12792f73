"""Grow a classifier's training set from unlabelled text."""
