"""The storage format of docs/format.md: packs, records and a store's own two files."""

FORMAT_VERSION = 1
