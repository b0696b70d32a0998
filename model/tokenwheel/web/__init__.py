"""The server of `tokenwheel serve`: OpenAI's API, and the interactive page."""
