"""The modules that have pages."""

from longhold.web.ui import (
    account,
    audit,
    dashboard,
    deletion,
    holdings,
    jobs,
    live,
    manage,
    preservation,
    search,
    sign_in,
    users,
)

MODULES = (
    sign_in,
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
