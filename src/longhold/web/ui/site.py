"""The modules that have pages."""

from longhold.web.ui import account, audit, dashboard, entrance, holdings, jobs, live, manage, search, users

MODULES = (entrance, live, dashboard, jobs, search, holdings, manage, users, account, audit)
