"""Presents a comparison as sentences, tables, plots and CSV."""
