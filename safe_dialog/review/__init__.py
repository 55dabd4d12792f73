"""Labelling the guard's decisions: what is asked, in which order, and what the votes come to."""
