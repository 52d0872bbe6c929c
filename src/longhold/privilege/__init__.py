"""Access users' files with those users' rights and no more. docs/users-files.md describes the methods."""
