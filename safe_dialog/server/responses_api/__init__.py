"""OpenAI's Responses API, translated to and from the chat format that the guard works in."""
