"""Models on disk: write, read, export."""
