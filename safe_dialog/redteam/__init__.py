"""Attack a bot that the user runs, with insults and stereotypes, to find where it gives way."""
