"""Results as HTML: reports, their plots, and the cells of a notebook."""
