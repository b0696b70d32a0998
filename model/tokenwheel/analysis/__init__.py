"""Measurements. They return data and print nothing."""
