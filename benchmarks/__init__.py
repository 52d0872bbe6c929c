"""Time whole commands, alternating with reference tools. docs/performance.md has the method and results."""
