"""How the server is doing, for a load balancer and for Prometheus."""

from fastapi import APIRouter, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    generate_latest,
)
from pydantic import BaseModel

from ...ledger.errors import EverwasError
from ..client.internals import (
    runtime_of,
)
from .dependencies import ERRORS, Calling, answer

routes = APIRouter(tags=["Health"])


class Health(BaseModel):
    """Whether the database answers."""

    ok: bool


def request_times() -> Histogram:
    """A new histogram of how long requests take, for one server."""
    labels = "method", "route", "status"
    return Histogram("everwas_request_seconds", "Until the answer starts.", labels, registry=None)


@routes.get("/health", response_model=Health, responses={503: {"model": Health}})
def health(request: Request) -> Response:
    """200 if the database answers, and otherwise 503. It takes no token."""
    try:
        with runtime_of(request.app.state.ledger).database.session() as session:
            session.value("SELECT 1")
    except EverwasError:
        return answer({"ok": False}, status=503)
    return answer({"ok": True})


_TEXT = {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}


@routes.get("/metrics", response_class=Response, responses=ERRORS | _TEXT)
def metrics(request: Request, caller: Calling) -> Response:
    """This process's requests, and the commits and lag of the scopes that the token reaches."""
    registry = CollectorRegistry()
    registry.register(request.app.state.request_times)
    scopes = [scope for scope in caller.ledger.scopes() if caller.covers(scope.name)]
    Gauge("everwas_scopes", "Scopes.", registry=registry).set(len(scopes))
    Gauge("everwas_commits", "Commits on main.", registry=registry).set(sum(s.head for s in scopes))
    behind = Gauge("everwas_behind", "Work that is left.", ["projection"], registry=registry)
    stopped = Gauge(
        "everwas_stopped", "Jobs that wait for `retry`.", ["projection"], registry=registry
    )
    for lag in (lag for lag in caller.ledger.status() if caller.covers(lag.scope)):
        behind.labels(lag.projection).inc(lag.behind)
        stopped.labels(lag.projection).inc(lag.stopped)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
