"""How fast one `everwas worker` and two clear the same backlog, through Redis."""

import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest.mock import patch

import rattler
from bench import Bench
from common import EVERWAS, check, environment, expect, load, turns
from contenders.ours import Everwas
from corpus import Corpus
from report import Table, rate

ROUNDS, SCOPES, EMBEDDER = 3, 20, "openai:corpus"
COUNTS = {"1 worker process": 1, "2 worker processes": 2}


def _redis_server() -> str:
    """The one on the PATH, or else conda-forge's, installed into this environment."""
    prefix = Path(sys.prefix, "redis")
    if found := shutil.which("redis-server") or shutil.which("redis-server", path=prefix / "bin"):
        return found

    async def install() -> None:
        channel, cache = os.environ.get("EVERWAS_CONDA_CHANNEL", "conda-forge"), prefix / "cache"
        records = await rattler.solve(
            [channel],
            ["redis-server"],
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    asyncio.run(install())
    return str(prefix / "bin" / "redis-server")


@contextmanager
def _model(corpus: Corpus, texts: list[str]) -> Iterator[str]:
    """The URL of an embeddings API on loopback, since a worker cannot be handed a function."""
    ready = dict(zip(texts, map(json.dumps, corpus.embed(texts)), strict=True))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            items = ",".join(f'{{"embedding":{ready[text]}}}' for text in asked)
            body = f'{{"data":[{items}]}}'.encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _wait(until: Callable[[], object], what: str, pause: float) -> None:
    deadline = time.monotonic() + 600
    while not until():
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(pause)


def _start(cleanup: ExitStack, command: list[str], log: Path, **settings: str) -> None:
    """Run it until the clean-up."""
    with log.open("w") as file:
        process = subprocess.Popen(command, env=environment(**settings), stdout=file, stderr=file)
    cleanup.callback(process.wait)
    cleanup.callback(process.terminate)


def _clear(bench: Bench, texts: dict[str, list[str]], workers: int, redis: str) -> float:
    url, folder = bench.database(ledger=True), bench.folder()
    socket, logs = folder / "redis", [folder / f"worker-{n}.log" for n in range(workers)]
    with ExitStack() as cleanup:
        ours = cleanup.enter_context(closing(Everwas(url, embedder=EMBEDDER, workers=False)))
        for scope, each in texts.items():
            load(ours.scope(scope), ({"text": text} for text in each))
        check(not any(lag.current for lag in ours.ledger.status()), "the backlog is not whole")

        def cleared() -> bool:
            lags = ours.ledger.status()
            expect([lag.error for lag in lags if lag.error], [], "the workers' errors")
            return all(lag.current for lag in lags)

        options = ["--port", "0", "--save", "", "--unixsocket", str(socket), "--dir", str(folder)]
        _start(cleanup, [redis, *options], folder / "redis.log")
        _wait(socket.exists, "Redis", 0.01)
        for log in logs:
            settings = {"url": url, "redis_url": f"unix://{socket}", "embedder": EMBEDDER}
            _start(cleanup, [EVERWAS, "worker"], log, **settings)
        _wait(lambda: any(log.stat().st_size for log in logs), "a worker", 0.01)
        start = time.perf_counter()
        _wait(cleared, "the backlog", 0.2)
        taken = time.perf_counter() - start
        for scope, each in texts.items():
            check(each[-1] in ours.search(scope, each[-1]), f"{scope}'s last text is not found")
        return taken


def scaling(bench: Bench) -> Iterator[Table]:
    size, redis = bench.size(500, 5), _redis_server()
    texts = {f"scope {n}": bench.corpus.texts(size) for n in range(SCOPES)}
    times: dict[str, list[float]] = {name: [] for name in COUNTS}
    with (
        _model(bench.corpus, [text for each in texts.values() for text in each]) as url,
        patch.dict(os.environ, EVERWAS_OPENAI_URL=url, no_proxy="127.0.0.1"),
    ):
        for name in turns(COUNTS, ROUNDS):
            times[name].append(_clear(bench, texts, COUNTS[name], redis))
    taken = {name: statistics.median(each) for name, each in times.items()}
    table = Table(
        "Workers",
        f"Facts a second into all three projections, from a backlog of {SCOPES} scopes of {size}, "
        f"in {ROUNDS} rounds. The clock starts when the first worker is up. Postgres and Redis "
        "share the cores with them.",
    )
    one = next(iter(taken.values()))
    for name, median in taken.items():
        table.add(name, rate(median / (SCOPES * size)), one / median, "of one's rate")
    yield table
