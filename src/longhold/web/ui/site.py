"""The modules that have pages."""

from longhold.web.ui import (
    account,
    audit,
    dashboard,
    deletion,
    entrance,
    holdings,
    jobs,
    live,
    manage,
    preservation,
    search,
    users,
)

MODULES = (
    entrance,
    live,
    dashboard,
    jobs,
    search,
    holdings,
    deletion,
    preservation,
    manage,
    users,
    account,
    audit,
)
