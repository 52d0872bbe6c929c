"""The `longhold` command."""

import gc
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Imported objects live until the process ends, so collecting garbage now only wastes time.
        gc.disable()
        from longhold.cli import OWN_PROCESS, cli
        from longhold.cli.watchdog import WATCHDOG

        gc.freeze()
        gc.enable()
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
