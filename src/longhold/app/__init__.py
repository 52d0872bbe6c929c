"""Build the application from its settings, and run its worker processes."""
