"""Keeping what was stored: writing and reading packs, records, copies, checks and rebuilds."""
