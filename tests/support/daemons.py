"""Real servers as child processes, each in a folder of its own."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import redis
from helpers import wait_for
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from everwas.api.bootstrap.embedded.account import Account
from everwas.api.bootstrap.embedded.programs import MAJOR, install
from everwas.api.bootstrap.settings import Settings

ACCOUNT = Account.for_server()
AS_SERVER = {"user": ACCOUNT.uid, "group": ACCOUNT.gid, "cwd": "/"}


def from_conda(name, *specs):
    settings = Settings.load()
    return install(settings.cache / name, list(specs), settings.conda_channel) / "bin"


@contextmanager
def server_folder():
    """A folder of the servers' account, with a path that is short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="everwas-", dir="/tmp") as name:
        ACCOUNT.make_folder(Path(name))
        yield Path(name)


def accepts(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url, connect_timeout=10):
        return True
    return False


class Postgres:
    """`EVERWAS_TEST_POSTGRES` picks a major version from conda-forge, or a folder of programs."""

    def __init__(self, folder, data=None, programs=None, auth="password", **settings):
        which = programs or os.environ.get("EVERWAS_TEST_POSTGRES") or str(MAJOR)
        self.auth = auth
        self.programs = Path(which)
        if which.isdigit():
            specs = f"postgresql {which}.*", "pgvector >=0.8"
            self.programs = from_conda(f"postgres-{which}", *specs)
        self.data, self.log = data or folder / "data", folder / "postgres.log"
        self.socket = folder / ".s.PGSQL.5432"
        self.password = secrets.token_hex(16)
        self.url = make_conninfo(
            host=str(folder), port=5432, user="everwas", password=self.password, dbname="postgres"
        )
        self.settings = {"listen_addresses": "", "unix_socket_directories": folder, **settings}
        self.process = None

    def __enter__(self):
        ACCOUNT.make_folder(self.data)
        self._create()
        # Through a pipe, the log outlasts a limit on the size of the server's files.
        with self.log.open("ab") as log:
            self._scribe = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        self.start()
        return self

    def _create(self):
        (secret := self.log.with_name("password")).write_text(self.password)
        secret.chmod(0o644)
        command = [self.programs / "initdb", "--pgdata", self.data, "--username=everwas"]
        command += [
            f"--auth={self.auth}",
            f"--pwfile={secret}",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
        ]
        command += ["--no-sync", "--wal-segsize=1"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **AS_SERVER)

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self._scribe.communicate()

    def start(self):
        """Return once it takes connections, whether it had stopped or was recovering."""
        command = [self.programs / "postgres", "-D", self.data, "-p", "5432"]
        command += [f"--{name}={value}" for name, value in self.settings.items()]

        def up():
            if self.process is None or self.process.poll() is not None:
                self.process = subprocess.Popen(command, stderr=self._scribe.stdin, **AS_SERVER)
            return accepts(self.url)

        wait_for(up, 120)

    def children(self):
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(FileNotFoundError, ProcessLookupError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    found.append(int(stat.parent.name))
        return found

    def kill(self):
        """Stopped first, it can neither start another child nor free the id of one."""
        self.process.send_signal(signal.SIGSTOP)
        for pid in self.children():
            os.kill(pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()


class Standby(Postgres):
    """A streaming standby of `primary`, from a base backup."""

    def __init__(self, folder, primary, **settings):
        super().__init__(folder, **settings)
        self.primary = primary
        self.url = make_conninfo(primary.url, host=str(folder))

    def _create(self):
        command = [self.programs / "pg_basebackup", "--dbname", self.primary.url, "-D", self.data]
        command += ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        subprocess.run(command, check=True, **AS_SERVER)

    def ask(self, sql):
        return ask(self.url, sql)

    def catch_up(self):
        """Wait until it has all that the primary has committed, even without a flush."""
        ask(self.primary.url, "SELECT pg_logical_emit_message(true, 'test', 'flush')")
        end = ask(self.primary.url, "SELECT pg_current_wal_flush_lsn()")
        wait_for(lambda: self.ask(f"SELECT pg_last_wal_replay_lsn() >= '{end}'"))

    @contextmanager
    def paused(self):
        self.catch_up()
        self.ask("SELECT pg_wal_replay_pause()")
        try:
            wait_for(lambda: self.ask("SELECT pg_get_wal_replay_pause_state()") == "paused")
            yield
        finally:
            with suppress(psycopg.errors.SerializationFailure):  # Replay may cancel this very call.
                self.ask("SELECT pg_wal_replay_resume()")

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers on them."""
        self.process.send_signal(signal.SIGSTOP)
        for pid in (children := self.children()):
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in (*children, self.process.pid):
                os.kill(pid, signal.SIGCONT)


def ask(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(sql).fetchone()[0]


class Redis:
    def __init__(self, folder):
        self.command = [from_conda("redis", "redis-server") / "redis-server", "--port", "0"]
        self.command += ["--save", "", "--unixsocket", folder / "redis", "--dir", folder]
        self.url = f"unix://{folder}/redis"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_for(self.answers)

    def answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


def find_pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextmanager
def pgbouncer(url, **settings):
    """A PgBouncer in transaction mode for every database of `url`'s server. Gives its own URL."""
    program = find_pgbouncer()
    assert program, "there is no pgbouncer on the PATH"
    server = conninfo_to_dict(url)
    login = (f"{k}={server[k]}" for k in ("host", "port", "user", "password") if k in server)
    with server_folder() as folder:
        settings = {
            "pool_mode": "transaction",
            # Each transaction gets another connection than the last, if there is one.
            "server_round_robin": 1,
            "default_pool_size": 60,
            "max_client_conn": 500,
            "auth_type": "any",
            "unix_socket_dir": folder,
            "listen_port": 6432,
            "logfile": folder / "log",
            **settings,
        }
        lines = ["[databases]", f"* = {' '.join(login)}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (config := folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        config.chmod(0o644)
        pooled = make_conninfo(url, host=str(folder), port=6432)
        with subprocess.Popen([program, "--quiet", config], **AS_SERVER) as process:
            try:
                wait_for(lambda: process.poll() is not None or accepts(pooled))
                assert process.poll() is None, "PgBouncer did not start"
                yield pooled
            finally:
                process.kill()
