"""Who writes a comparison's texts: a local model, or an engine's server."""
