"""The commands that serve the ledger to others, and the tokens that let them in."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.times import format_short
from ...ledger.base.validation import check_name
from ...ledger.errors import InvalidInput, Unavailable
from ...ledger.model.ids import new_id
from ..auth.tokens import Token, patterns_among
from ..bootstrap.settings import Settings
from ..client.internals import runtime_of
from ..client.ledger import Ledger
from ..mcp.client_config import client_config
from . import options as o
from . import preview
from .render.terminal import Line, line, report, show_json, table

app = Typer()
token = Typer(help="Make, list and revoke the server's tokens.")
app.add_typer(token, name="token")
log = logging.getLogger("everwas")


@app.command()
def serve(
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535)] = 8770,
    allow_host: Annotated[
        list[str] | None, o.text_option(metavar="NAME", about="On loopback, a proxy's host name.")
    ] = None,
    target: Annotated[
        list[str] | None, o.text_option(metavar="STORE", about="Another store to show, read-only.")
    ] = None,
    history: o.History = None,
) -> None:
    """Serve the web view, the HTTP API and MCP."""
    import uvicorn

    from ..http.app import create_app, is_loopback
    from ..http.dependencies import Target

    local = is_loopback(host)
    if history and not target:
        raise InvalidInput("--history belongs to a --target")
    if allow_host and not local:
        raise InvalidInput("--allow-host is for loopback; elsewhere a token is what lets one in")
    with ExitStack() as stack:
        ledger = stack.enter_context(Ledger.open())
        if not local and all(each.revoked_at for each in ledger.tokens()):
            raise InvalidInput(
                f"{host} is not loopback, so make a token first: everwas token create"
            )
        shown: list[Target] = []
        for n, source in enumerate(target or (), 1):
            other, store = stack.enter_context(preview.throwaway(source, history))
            shown.append(Target(f"{store.name}-{n}", store.cannot_tell, other))
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family))
        except OSError as error:
            raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        served = create_app(
            ledger, [name.lower() for name in allow_host or ()] if local else None, shown
        )
        log.info(
            "Serving on http://%s:%d",
            f"[{host}]" if ":" in host else host,
            listener.getsockname()[1],
        )
        # Once it has stopped, uvicorn raises the signal again, which would skip the closing here.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        config = uvicorn.Config(
            served,
            log_level="warning",
            access_log=False,  # A URL may hold what is remembered, or a misplaced token.
            timeout_graceful_shutdown=3,
            server_header=False,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


@app.command()
def mcp(
    scope: Annotated[
        list[str] | None,
        o.text_option(metavar="NAME", about="Repeat for more. Writes go to the first."),
    ] = None,
    actor: o.Actor = None,
    propose: Annotated[bool, Option("--propose", help="Leave every write for review.")] = False,
    read_only: Annotated[bool, Option("--read-only", help="Offer no tool that writes.")] = False,
    run: Annotated[
        str | None,
        o.text_option(
            "--run-name",
            metavar="NAME",
            about="Record reads under this run. A {} in it stands for a new id in each connection.",
        ),
    ] = None,
    print_config: Annotated[
        bool, Option("--print-config", help="Print a client's settings for this ledger, and exit.")
    ] = False,
    with_secrets: Annotated[
        bool, Option("--with-secrets", help="Put passwords and keys into those settings.")
    ] = False,
) -> None:
    """Give a model its memory as MCP tools, over stdio. `serve` has them over HTTP, at /mcp.

    Example: everwas mcp --scope me --actor assistant --print-config
    """
    settings = Settings.load()
    if not (
        scopes := [check_name(name, "scope") for name in scope or filter(None, [settings.scope])]
    ):
        raise InvalidInput("say which memory the model gets, with --scope or EVERWAS_SCOPE")
    actor = check_name(actor or settings.actor, "actor")
    if print_config:
        arguments = [*(f"--scope={name}" for name in scopes), f"--actor={actor}"]
        arguments += ["--propose"] * propose + ["--read-only"] * read_only
        arguments += [] if run is None else [f"--run-name={run}"]
        return show_json(client_config(settings, arguments, with_secrets=with_secrets))
    if with_secrets:
        raise InvalidInput("--with-secrets belongs to --print-config")

    run = None if run is None else check_name(run.replace("{}", new_id()[:12]), "run")

    from ..mcp.server import over_stdio, whereabouts

    with Ledger.open() as ledger:
        log.info("%s", whereabouts(ledger, scopes))
        return over_stdio(
            ledger, scopes, actor, propose=propose, read_only=read_only, run=run
        ).run()


@token.command()
def create(
    actor: Annotated[str, Argument(help="Whom it writes as.")],
    scope: Annotated[
        list[str], Option(metavar="PATTERN", help="A name or a pattern. May be repeated.")
    ],
    rights: Annotated[Literal["read", "propose", "write", "admin"], Option()] = "read",
    as_json: o.Json = False,
) -> None:
    """Make a token, and print it this once. From the first on, every request needs one.

    Example: everwas token create agent-7 --scope 'customer/*' --rights write
    """
    with o.opened() as ledger:
        made = ledger.create_token(actor, scopes=scope, rights=rights)
        report(made, as_json, lambda _: [line(made.secret)])
        with runtime_of(ledger).database.session() as session:
            patterns = patterns_among(session, made.scopes)
    for entry in made.scopes:
        if entry in patterns and "*" not in entry:
            tell(f"{excerpt(entry)} is read as a pattern until a scope has exactly that name")
        elif entry not in patterns and "*" in entry:
            tell(f"a scope is called {excerpt(entry)}, so the token reaches that one alone")


@token.command("list")
def list_tokens(as_json: o.Json = False) -> None:
    """List the tokens, without their secrets."""
    with o.opened() as ledger:
        report(ledger.tokens(), as_json, _tokens)


@token.command()
def revoke(id: Annotated[str, Argument(help="The token's id.")], as_json: o.Json = False) -> None:
    """Refuse a token from its next request on."""
    with o.opened() as ledger:
        report(ledger.revoke_token(id), as_json, lambda gone: [line(f"Revoked {gone.id}.")])


def _tokens(found: list[Token]) -> Iterator[Line]:
    if not found:
        return iter([line("No tokens. A server on loopback is open to this machine's users.")])
    rows = [
        [
            (t.id, "bold"),
            t.actor,
            t.rights,
            t.revoked_at and format_short(t.revoked_at),
            ", ".join(t.scopes),
        ]
        for t in found
    ]
    return table(["ID", "ACTOR", "RIGHTS", "REVOKED", "SCOPES"], rows)
