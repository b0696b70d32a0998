"""Data as terminal tables, plots and reports."""
