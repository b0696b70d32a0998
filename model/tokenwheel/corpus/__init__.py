"""Reads the user's files, in many formats, as text documents."""
