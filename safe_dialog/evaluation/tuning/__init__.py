"""Fitting a policy, and the guard itself, to a team's own labels."""
