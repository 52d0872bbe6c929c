"""The routes of /api/1.0.0, for NLDS's client. All its oddities are here, and nothing else is."""
