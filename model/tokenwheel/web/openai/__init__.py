"""Implements the completions and chat routes of OpenAI's API."""
