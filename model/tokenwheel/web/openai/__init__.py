"""OpenAI's API: completions and chat, over one stream of deltas."""
