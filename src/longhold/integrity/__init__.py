"""Verify the stored copies, and repair them."""
