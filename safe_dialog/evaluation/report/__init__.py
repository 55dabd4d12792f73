"""The report on bots: one document, written as JSON, a page and a terminal summary."""
