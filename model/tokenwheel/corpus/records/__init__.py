"""Reads files of records, such as CSV and JSON, and finds the text in each record."""
