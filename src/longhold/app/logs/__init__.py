"""The log of the roles: on the console, in rotating files, and through the broker to the logger role."""
