"""HTTP routes and the static page."""
