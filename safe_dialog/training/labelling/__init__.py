"""Give replies their control tokens, and store them as a corpus to retrain a bot on."""
