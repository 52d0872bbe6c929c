"""The web UI. The server renders the pages, and a script keeps some of them up to date."""
