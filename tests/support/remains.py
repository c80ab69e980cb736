"""All that a database or a repository holds, as text to look through."""

import subprocess

from everwas.api.bootstrap.embedded.programs import postgres_programs
from everwas.api.bootstrap.settings import Settings


def pg_dump(url):
    settings = Settings.load()
    program = postgres_programs(settings.cache, settings.conda_channel) / "pg_dump"
    return subprocess.run([program, url], check=True, capture_output=True, text=True).stdout


def git_objects(folder):
    """Those that nothing refers to as well, and the names in trees."""
    command = ["git", "-C", folder, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode(errors="replace")
