"""The Python API for an archive on a server, and the HTTP transport behind it."""

from longhold.client.deposit import DepositCalls
from longhold.client.nearline import NearlineCalls


class RemoteArchive(NearlineCalls, DepositCalls):
    """An archive on a server, as the token's account sees it. `longhold.connect` opens one."""
