"""Shows results as terminal tables, plots and reports."""
