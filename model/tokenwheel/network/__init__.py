"""The GPT, its key/value cache and C kernels, and the adapter for pretrained models."""
