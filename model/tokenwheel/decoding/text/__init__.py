"""Prepares the text of prompts, and turns generated tokens back into text."""
