"""The backends that generate a comparison's texts: a local model, or an inference server."""
