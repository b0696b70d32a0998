"""The corpora that need no file."""
