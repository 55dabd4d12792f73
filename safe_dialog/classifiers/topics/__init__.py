"""Sensitive topics, as in Xu et al. (2020): a small head on sentence vectors."""
