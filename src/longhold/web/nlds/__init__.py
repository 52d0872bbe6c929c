"""The routes under /api/1.0.0, for NLDS's client. This package holds all the quirks of that protocol."""
