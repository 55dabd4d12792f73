"""Civil versions of rude messages."""
