"""Writes, reads and exports models on disk."""
