"""Measures generated texts, with confidence intervals. Nothing here needs a model."""
