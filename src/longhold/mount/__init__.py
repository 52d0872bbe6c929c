"""Show the holdings as a read-only FUSE file system: `LABEL/latest/` and `LABEL/versions/N/`.

`session` mounts and unmounts, and `operations` answers the kernel. `layout` says what each folder contains,
`inodes` numbers what the kernel has seen, and `open_files` and `read_ahead` read the content.

The binding is pyfuse3, because it works with inode numbers. A binding that works with paths lets the kernel
share cached data between two files that had the same path at different times.
"""
