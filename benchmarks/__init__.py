"""Whole commands, timed in turn with their references. docs/performance.md has the method and results."""
