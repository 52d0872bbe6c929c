"""The HTTP server. Its routes parse a request and call the service layer. They never open users' files."""
