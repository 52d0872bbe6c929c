"""The `longhold` command."""

import gc
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # What imports make lives for good, so looking for garbage in it only costs time.
        gc.disable()
        from longhold.cli import cli
        from longhold.cli.watchdog import WATCHDOG

        gc.freeze()
        gc.enable()
        WATCHDOG.start()
        cli(prog_name="longhold", obj="alone")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SystemExit as ending:
        # Click makes exit code 1 of a Ctrl-C that comes outside a command.
        if ending.__context__ and isinstance(ending.__context__.__context__, KeyboardInterrupt):
            sys.exit(128 + signal.SIGINT)
        raise


if __name__ == "__main__":
    main()
