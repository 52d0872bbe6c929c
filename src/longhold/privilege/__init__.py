"""Touch users' files with their own rights, and no more. docs/users-files.md describes the ways."""
