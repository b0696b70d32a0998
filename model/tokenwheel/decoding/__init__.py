"""Generates text from a model's logits: sampling, beam search and rewinding."""
