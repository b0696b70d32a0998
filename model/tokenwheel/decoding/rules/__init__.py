"""The decoding settings, and the sampling rules that are not in samplers.py."""
