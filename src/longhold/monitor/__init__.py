"""Statistics, health checks, automatic resume, alerts and mail."""
