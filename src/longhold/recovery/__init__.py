"""Back up the catalog, and rebuild it from the stores."""
