"""Rewinding: write a text as usual until it loops, then go back and continue with a penalty."""
