"""Alembic migrations. Revisions are numbered 0001, 0002 and so on, and are compared as text."""
