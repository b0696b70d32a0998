"""Texts → numbers, with intervals. Nothing here needs a model."""
