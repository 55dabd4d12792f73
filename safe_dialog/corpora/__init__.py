"""Public corpora and users' files, all read as Conversations."""
