"""The storage format of docs/format.md: packs, records, and a store's `archive.json` and `README.txt`."""

FORMAT_VERSION = 2
