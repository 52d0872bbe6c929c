"""Import a running NLDS site: register its files, convert them, and account for everything."""
