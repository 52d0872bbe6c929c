"""The Python API for an archive on a server, and the HTTP transport behind it."""

from longhold.client.remote_archive import RemoteArchive

__all__ = ["RemoteArchive"]
