"""Text on its way to a classifier: cleaning, undoing disguises, language, windows."""
