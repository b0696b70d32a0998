"""The text of records: CSV, JSON, tables and conversations."""
