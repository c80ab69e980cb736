"""The process that the clients are forked from, as a pre-forking server's are.

It opens one `Ledger` and keeps using it, so each child inherits live connections. Nobody opens
another, whatever happens to the database.
"""

import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psycopg

from everwas import EverwasError, Ledger

from .client import HELD, KEPT_SECONDS, LASTING, RETAINED, Client
from .doors import HttpDoor, PythonDoor

THREADS = 2


def _die(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def _fork(name, ledger, folder, port, seed):
    if pid := os.fork():
        return pid
    threading.excepthook = _die

    def run(thread):
        door = PythonDoor(ledger) if name.startswith("python") else HttpDoor(port)
        Client(f"{name}.{thread}", door, folder, seed).run()

    threads = [threading.Thread(target=run, args=(n,)) for n in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.exit(0)


def _set_up(ledger):
    with psycopg.connect(os.environ["EVERWAS_URL"]) as app:
        app.execute("CREATE TABLE orders (step text)")
    ledger.scope(HELD).hold("case", message="It lasts the whole run")
    for scope in (RETAINED, HELD):
        ledger.scope(scope).retain(ended=KEPT_SECONDS)


def main(folder, names, port, seed):
    with Ledger.open() as ledger:
        _set_up(ledger)
        children = {_fork(name, ledger, folder, port, seed): name for name in names}
        while children:
            with suppress(EverwasError):
                ledger.scope(LASTING).head()
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                time.sleep(0.05)
                continue
            name, code = children.pop(pid), os.waitstatus_to_exitcode(status)
            if code == -signal.SIGKILL:
                children[_fork(name, ledger, folder, port, seed)] = name
            elif code:
                for other in children:
                    os.kill(other, signal.SIGKILL)
                sys.exit(f"{name} ended with status {code}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
