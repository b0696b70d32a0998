"""Renders results as HTML, for reports and for notebook cells."""
