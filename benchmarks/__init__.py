"""Ours and the peers, interleaved in one run. docs/reference/performance.md has the method."""
