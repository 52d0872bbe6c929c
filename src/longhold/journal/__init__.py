"""The one path for records: commit them to the catalog, and write them to the stores."""
