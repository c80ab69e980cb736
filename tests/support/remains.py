"""All that a database or a repository holds, as text to look through."""

import re
import subprocess

from everwas.api.bootstrap.embedded.programs import postgres_programs
from everwas.api.bootstrap.settings import Settings


def pg_dump(url):
    """The dump, and after it the bytes of each `bytea`, which the dump spells only in hex."""
    settings = Settings.load()
    program = postgres_programs(settings.cache, settings.conda_channel) / "pg_dump"
    dump = subprocess.run([program, url], check=True, capture_output=True, text=True).stdout
    binary = map(bytes.fromhex, re.findall(r"\\x((?:[0-9a-f]{2})+)", dump))
    return dump + b"\n".join(binary).decode(errors="replace")


def git_objects(folder):
    """Those that nothing refers to as well, and the names in trees."""
    command = ["git", "-C", folder, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode(errors="replace")
