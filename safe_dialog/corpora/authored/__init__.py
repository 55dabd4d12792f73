"""This project's own sets, all written and labelled by a language model."""
