"""Compares decoding strategies on the same prompts, and searches for better settings."""
