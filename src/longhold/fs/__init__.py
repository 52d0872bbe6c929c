"""Walk, read and write users' files, and match their paths. Nothing here uses the catalog or a store."""
