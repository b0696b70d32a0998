"""How often the loop detector is right, beside five others. docs/loops.md has the method."""
