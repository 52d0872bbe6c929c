"""Access users' files with those users' rights and no more. docs/guides/users-files.md says how."""
