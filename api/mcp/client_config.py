"""The settings with which an MCP client starts `everwas mcp` on the ledger that is in use here.

A client passes almost none of its environment to a server. Without an `env` block, the server would
open the default embedded ledger, whatever `EVERWAS_URL` says in the user's shell.
"""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from ...ledger.base.read_notes import tell
from ..bootstrap.connect import ReplicaTarget, Target
from ..bootstrap.settings import Settings

_PASSED_ON = re.compile(r"EVERWAS_\w+|PG[A-Z]+|OPENAI_API_KEY")
# The first two become arguments, and leases belong to the process that holds them.
_LEFT_OUT = ("EVERWAS_SCOPE", "EVERWAS_ACTOR", "EVERWAS_LEASES")
_SECRET_NAME = re.compile(r"_KEY$|PASSWORD$|SCRAM")
_MAY_HOLD_A_SECRET = re.compile(r"://.*[@?]")


def client_config(
    settings: Settings, arguments: Sequence[str], *, with_secrets: bool
) -> dict[str, Any]:
    """The `mcpServers` object. Unless `with_secrets`, passwords and keys are left to fill in."""
    # A client starts the server in some project's folder, which -P keeps off Python's path.
    server = {
        "command": sys.executable,
        "args": ["-P", "-m", "everwas", "mcp", *arguments],
        "env": _environment(settings, with_secrets),
    }
    return {"mcpServers": {"memory": server}}


def _environment(settings: Settings, with_secrets: bool) -> dict[str, str]:
    given = {name.upper(): value for name, value in sorted(os.environ.items())[::-1] if value}
    env = {
        name: value
        for name, value in sorted(given.items())
        if _PASSED_ON.fullmatch(name) and name not in _LEFT_OUT
    }
    # These may be relative, or have defaults that depend on variables that a client drops.
    env |= {"EVERWAS_HOME": str(settings.home), "EVERWAS_CACHE": str(settings.cache)}
    if settings.backup_dir:
        env["EVERWAS_BACKUP_DIR"] = str(settings.backup_dir)
    if with_secrets:
        return env
    shown = {name: _without_secret(settings, name, value) for name, value in env.items()}
    if hidden := [name for name in env if shown[name] != env[name]]:
        tell(f"fill in the password or key of {', '.join(hidden)}, or add --with-secrets")
    return shown


def _without_secret(settings: Settings, name: str, value: str) -> str:
    if name in ("EVERWAS_URL", "EVERWAS_READ_URL"):
        target = Target(settings) if name == "EVERWAS_URL" else ReplicaTarget(settings)
        return target.url if target.has_secret else value
    return "<fill in>" if _SECRET_NAME.search(name) or _MAY_HOLD_A_SECRET.search(value) else value
