"""The HTTP server: parse, call the desk, answer. It never touches users' files itself."""
