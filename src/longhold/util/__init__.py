"""Small utilities that know nothing of archives."""
