"""A quick CPU engine for Llama-shaped chat models, such as the default bot."""
