"""Who may use the server: accounts, groups, tokens, and the ways of signing in."""
