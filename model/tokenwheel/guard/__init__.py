"""The guard: a proxy that rewinds the loops in another server's answers."""
