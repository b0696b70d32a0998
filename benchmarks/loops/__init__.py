"""How often the loop detector is right, beside four others. docs/loops.md has the method."""
