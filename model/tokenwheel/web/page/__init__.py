"""The page's routes, and its export as one file."""
