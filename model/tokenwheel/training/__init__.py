"""Trains a model on a corpus, and writes its folder."""
