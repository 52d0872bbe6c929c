"""The HTTP API under /api/v1. Most of its routes are made from the operations of the service layer."""
