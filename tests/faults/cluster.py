"""All the processes of a run.

Python's clients, `everwas serve` and two workers reach Postgres through one proxy, and the HTTP
clients reach `everwas serve` through another. Redis wakes the workers.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress

from daemons import Postgres, Redis, server_folder
from helpers import ROOT
from hosted import Hosted
from psycopg.conninfo import make_conninfo

from .application import THREADS
from .disk import disk_at
from .journal import Progress
from .proxy import Proxy, answers_a_post, ends_a_transaction

PATIENCE_SECONDS = 180
_WRITES_A_SCOPE = 2_500
# With no old segments to write over, the write-ahead log feels a full disk too.
_POSTGRES = {"max_connections": 200, "max_wal_size": "64MB", "wal_recycle": "off"}


class Program:
    """A Python process, which is up once it has said `greeting`."""

    def __init__(self, arguments, env, log, greeting=""):
        self._command, self._env = [sys.executable, "-m", *map(str, arguments)], env
        self.log, self._greeting = log, greeting
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self._offset = log.tell()
            self.process = subprocess.Popen(
                self._command, env=self._env, stderr=log, start_new_session=True
            )

    def said(self):
        return self.log.read_bytes()[self._offset :].decode(errors="replace")

    def is_up(self):
        return self._greeting in self.said()

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


class Cluster:
    def __init__(self, stack, folder, may_mount):
        self._stack, self.folder = stack, folder
        self.programs, self._order, self._stopping = [], None, False
        self._resting = False
        (folder / "journals").mkdir()
        self.progress = Progress(folder / "journals")
        home = stack.enter_context(server_folder())
        self.disk = stack.enter_context(disk_at(home / "disk", may_mount))
        self.postgres = Postgres(home, home / "disk" / "data", **_POSTGRES)
        self.postgres.log.symlink_to(folder / "postgres.log")
        stack.callback(self.postgres.log.unlink)
        stack.enter_context(self.postgres)
        self.redis = Redis(home)
        self.redis.start()
        stack.callback(self.redis.kill)
        self.model = stack.enter_context(Hosted())
        self.model.requests = deque(maxlen=100)
        self.database_proxy = stack.enter_context(Proxy(self.postgres.socket, ends_a_transaction))
        self.http_proxy = stack.enter_context(Proxy(None, answers_a_post))
        proxied = make_conninfo(
            self.postgres.url, host="127.0.0.1", port=self.database_proxy.port, sslmode="disable"
        )
        settings = {
            "EVERWAS_URL": proxied,
            "EVERWAS_REDIS_URL": self.redis.url,
            "EVERWAS_EMBEDDER": "openai:m-16",
            "EVERWAS_OPENAI_URL": self.model.url,
            "EVERWAS_OPENAI_KEY": "key-hunter2",
        }
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("EVERWAS_")}
        path = [f"{ROOT}/tests", f"{ROOT}/tests/support", os.environ.get("PYTHONPATH")]
        self.env |= settings | {"PYTHONPATH": os.pathsep.join(filter(None, path))}

    def start(self, processes, seed):
        """`processes` is how many there are of Python's clients, and half as many use HTTP."""
        upgrade = [sys.executable, "-m", "everwas", "db", "upgrade"]
        subprocess.run(upgrade, env=self.env, check=True, stdout=subprocess.DEVNULL)
        self.server = self._run("server", ["everwas", "serve", "--port", 0], "Serving on")
        self.workers = [self._run(f"worker-{n}", ["everwas", "worker"], "Keeping") for n in (1, 2)]
        self.await_programs()
        names = [f"python-{n}" for n in range(processes)]
        names += [f"http-{n}" for n in range(max(1, processes // 2))]
        self.clients = [f"{name}.{thread}" for name in names for thread in range(THREADS)]
        plan = json.dumps({"names": names, "port": self.http_proxy.port, "seed": seed})
        self.application = self._run("clients", ["faults.application", self.folder, plan])
        self.await_recovery()

    def until(self, what, condition):
        """Wait for `condition`, and meanwhile see that no process ends by itself."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self.progress.refresh()
            self._give_order()
            for program in self.programs:
                ended = program.process.poll()
                expected = ended is None or (ended == 0 and self._stopping)
                assert expected, f"{program.log.stem} ended with {ended}:\n{program.said()[-3000:]}"
            if found := condition():
                return found
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            time.sleep(0.02)

    def more(self, what, door=""):
        """A condition: that the journals count more of `what` than they do now."""
        self.progress.refresh()
        before = self.progress.total(what, door)
        return lambda: self.progress.total(what, door) > before

    def await_programs(self):
        """The clients slow down meanwhile, or they would take most of the processor."""
        self._resting = True
        self.until("the programs to start", lambda: all(p.is_up() for p in self.programs))
        self._resting = False
        address = self.server.said().partition("Serving on ")[2].split()[0]
        self.http_proxy.target = int(address.rpartition(":")[2])

    def await_recovery(self):
        """Until each client has had a write acknowledged that it began after this call."""
        self.progress.refresh()
        counts = self.progress.counts
        goals = {name: counts[name]["ack"] + 2 for name in self.clients}
        self.until(
            "every client to write again",
            lambda: all(counts[name]["ack"] >= goal for name, goal in goals.items()),
        )

    def stop_clients(self):
        self._stopping = True
        self.until("the clients to finish", lambda: self.application.process.poll() == 0)
        self.progress.refresh()

    def _give_order(self):
        """Tell the clients which scopes to use and whether to rest, or to stop."""
        turn = self.progress.total("writes") // _WRITES_A_SCOPE
        order = "stop" if self._stopping else f"{turn}{' rest' * self._resting}"
        if order != self._order:
            (draft := self.folder / "orders.new").write_text(order)
            draft.replace(self.folder / "orders")
            self._order = order

    def _run(self, name, arguments, greeting=""):
        program = Program(arguments, self.env, self.folder / f"{name}.log", greeting)
        self._stack.callback(program.kill)
        self.programs.append(program)
        return program


@contextmanager
def running(folder, processes, seed, may_mount):
    """The journals and logs are left in `folder`."""
    with ExitStack() as stack:
        cluster = Cluster(stack, folder, may_mount)
        cluster.start(processes, seed)
        yield cluster
