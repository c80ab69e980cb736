"""The entry point of the `everwas` program, and of `python -m everwas`."""

import gc
import signal
import sys


def main() -> None:
    """Import the command that was asked for, which is most of its time, and run it."""
    # Until a command runs there is nothing to clean up, so Ctrl-C may end the process at once.
    # Catching KeyboardInterrupt would not do: some libraries turn it into another error on import.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # Imports make many objects and little garbage, so collecting only slows them.
    from .api.cli import main as program

    program.application_for(sys.argv[1:])
    gc.freeze()  # What has been imported stays, so no collection need walk it, not even at exit.
    gc.enable()
    signal.signal(signal.SIGINT, handler)
    program.main()


if __name__ == "__main__":
    main()
