"""The one path for pack bytes: write, read, check and copy packs, and record the state of each copy."""
