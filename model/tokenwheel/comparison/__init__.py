"""Strategies side by side: prompts, rows of measures, and a recommendation."""
