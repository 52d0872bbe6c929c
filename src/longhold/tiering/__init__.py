"""Move copies between stores: migrate, evict, and recall from tape."""
