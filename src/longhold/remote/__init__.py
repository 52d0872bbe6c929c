"""The Python API for an archive on a server. It has the calls of `Archive` that an account may make."""

from longhold.remote.care import CareCalls
from longhold.remote.deposit import DepositCalls
from longhold.remote.holdings import HoldingCalls
from longhold.remote.nearline import NearlineCalls
from longhold.remote.operations import OperationCalls


class RemoteArchive(NearlineCalls, DepositCalls, HoldingCalls, CareCalls, OperationCalls):
    """An archive on a server, as the token's account sees it. `longhold.connect` opens one."""
