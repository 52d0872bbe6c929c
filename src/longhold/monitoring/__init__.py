"""Health checks, statistics, metrics and the preservation report."""
