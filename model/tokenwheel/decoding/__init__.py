"""Scores → wheel → chosen piece → text."""
