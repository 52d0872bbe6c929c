"""Settings: one typed model, and the sources that fill it."""
