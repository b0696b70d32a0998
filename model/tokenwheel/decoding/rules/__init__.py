"""Every decoding setting, and the rules that samplers.py does not have."""
