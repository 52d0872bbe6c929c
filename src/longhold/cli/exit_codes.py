"""The exit codes other than 0, and other than click's 2 for a wrong command line."""

import signal

EXIT_FAILED = 1
EXIT_PARTIAL = 3
EXIT_INTERRUPTED = 128 + signal.SIGINT
