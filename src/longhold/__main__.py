"""The `longhold` command."""

import signal
import sys

from longhold.util import fast_imports


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        fast_imports.enable()
        with fast_imports.importing():
            from longhold.cli import OWN_PROCESS, cli
            from longhold.cli.watchdog import WATCHDOG

        WATCHDOG.start()
        cli(prog_name="longhold", obj=OWN_PROCESS)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SystemExit as exit_request:
        # Click would exit with 1 after a Ctrl-C that arrives outside a command.
        if exit_request.__context__ and isinstance(exit_request.__context__.__context__, KeyboardInterrupt):
            sys.exit(128 + signal.SIGINT)
        raise


if __name__ == "__main__":
    main()
