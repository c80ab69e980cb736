"""The entry point of the `everwas` program, and of `python -m everwas`."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    """Import the command that was asked for, which is most of its time, and run it."""
    atexit.register(_leave, statuses := list[object]())  # The first to be registered runs last.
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
    try:
        program.main()
    except SystemExit as leaving:
        statuses.append(leaving.code)
        raise


def _leave(statuses: list[object]) -> None:
    """End the process after its threads and exit handlers, without taking each module apart."""
    match statuses:
        case [int(status)]:
            os._exit(status)


if __name__ == "__main__":
    main()
