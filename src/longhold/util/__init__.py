"""Small tools that know nothing of archives."""
