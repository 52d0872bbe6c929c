"""Alerts, and the email that tells people about them."""
