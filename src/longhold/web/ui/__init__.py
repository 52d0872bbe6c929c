"""The web UI: pages that the server renders, with one script that keeps them live."""
