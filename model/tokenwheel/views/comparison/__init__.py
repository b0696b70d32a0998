"""A comparison as sentences, tables, plots and CSV."""
