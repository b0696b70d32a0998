"""Rewinding: when a text starts to loop, go back to before the loop and continue with a penalty."""
