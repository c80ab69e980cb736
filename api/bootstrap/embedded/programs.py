"""Getting Postgres and pgvector: conda-forge's builds, installed once into the cache folder."""

import asyncio
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....ledger.errors import Unavailable

MAJOR = 18
_SPECS = [f"postgresql {MAJOR}.*", "pgvector >=0.8"]
_WAIT_SECONDS = 1_800

log = logging.getLogger("everwas")


def postgres_programs(cache: Path, channel: str) -> Path:
    """Return the folder of `initdb`, `pg_ctl` and `postgres`, after installing them if need be."""
    return install(cache / f"postgres-{MAJOR}", _SPECS, channel) / "bin"


def install(prefix: Path, specs: list[str], channel: str) -> Path:
    """Install `specs` into `prefix`, unless that has been done to the end before."""
    done = prefix / "installed"
    if done.exists():
        return prefix
    from filelock import FileLock

    _make_reachable(prefix.parent)
    with FileLock(prefix.parent / "install.lock", timeout=_WAIT_SECONDS):
        if not done.exists():
            log.info("Downloading %s into %s (once)", ", ".join(specs), prefix.parent)
            shutil.rmtree(prefix, ignore_errors=True)
            # The caller may be inside an event loop, where asyncio.run would refuse to start.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: asyncio.run(_download(prefix, specs, channel))).result()
            _open_to_all(prefix)
            os.sync()  # The mark must not outlive, in a power cut, the files that it vouches for.
            done.touch()
    return prefix


async def _download(prefix: Path, specs: list[str], channel: str) -> None:
    import rattler

    downloads = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=False
        )
    except Exception as error:  # rattler's exceptions have no common base.
        raise Unavailable(
            f"could not download {', '.join(specs)}: {' '.join(str(error).split())}; "
            "check the network, set EVERWAS_CONDA_CHANNEL to a mirror, or set EVERWAS_URL"
        ) from error
    shutil.rmtree(downloads, ignore_errors=True)


def _make_reachable(folder: Path) -> None:
    """Create `folder` so that other accounts can enter it. One that exists is left as it is."""
    for part in reversed([folder, *folder.parents]):
        if not part.exists():
            part.mkdir(exist_ok=True)
            if os.geteuid() == 0:
                part.chmod(0o755)


def _open_to_all(prefix: Path) -> None:
    """Undo a strict umask: for root, another account runs these programs."""
    for path in [prefix, *prefix.rglob("*")]:
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | (0o555 if mode & 0o100 else 0o444))
