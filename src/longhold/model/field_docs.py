"""Descriptions of fields."""

from msgspec import Meta


def about(text: str) -> Meta:
    """Describe a field, both for the reader of the source and in OpenAPI."""
    return Meta(description=text)
