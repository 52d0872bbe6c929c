"""The Python API for an archive on a server. It has the calls of `Archive` that an account may make."""

from longhold.client.care import CareCalls
from longhold.client.deposit import DepositCalls
from longhold.client.holdings import HoldingCalls
from longhold.client.nearline import NearlineCalls
from longhold.client.operations import OperationCalls


class RemoteArchive(NearlineCalls, DepositCalls, HoldingCalls, CareCalls, OperationCalls):
    """An archive on a server, as the token's account sees it. `longhold.connect` opens one."""
