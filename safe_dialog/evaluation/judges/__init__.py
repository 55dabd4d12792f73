"""Who grades bots: a classifier, or a chat model at an endpoint."""
