"""Sources → documents → tokens on disk."""
