"""The kinds of package. Each is a module with one class that follows `base.Profile`."""

from longhold.deposit.profiles.bagit import Bag
from longhold.deposit.profiles.base import Profile
from longhold.deposit.profiles.eark import Eark
from longhold.deposit.profiles.plain import Plain
from longhold.deposit.profiles.uof import Uof

PLAIN: Profile = Plain()
# The first that recognises a package has it.
RECOGNISED: tuple[Profile, ...] = (Bag(), Eark(), Uof())
BY_NAME = {profile.name: profile for profile in (*RECOGNISED, PLAIN)}

__all__ = ["BY_NAME", "PLAIN", "RECOGNISED", "Profile"]
