"""OpenTelemetry spans for reads and writes, named as its GenAI conventions name those of memory.

Only `opentelemetry-api` is used, so nothing is sent unless the application sets up an exporter. An
application that has done so has imported that package, so until then it is not even loaded here.
A span holds no content: the text of a query is added only where the conventions' own setting asks.
"""

import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, Self

Operation = Literal["search_memory", "upsert_memory", "update_memory", "delete_memory"]

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Span:
    """The span of one call, for a `with` block. It does nothing if the application does not trace.

    Args:
        operation: What the conventions call this kind of call.
        call: What everwas calls it.
        store: The scope, or the pattern of scopes.
        query: The words that are searched for.
    """

    def __init__(self, operation: Operation, call: str, store: str, query: object = None) -> None:
        self._about = operation, call, store, query
        self._block: Any = None
        self._span: Any = None

    def __enter__(self) -> Self:
        if "opentelemetry.trace" in sys.modules:
            from opentelemetry import trace

            operation, call, store, query = self._about
            attributes = {"gen_ai.operation.name": operation, "gen_ai.memory.store.id": store}
            attributes["everwas.call"] = call
            if isinstance(query, str) and _captures_content():
                attributes["gen_ai.memory.query.text"] = query
            self._block = trace.get_tracer("everwas").start_as_current_span(
                operation, kind=trace.SpanKind.CLIENT, attributes=attributes
            )
            self._span = self._block.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._block is None:
            return
        if kind is not None:  # An error's message may quote a fact, so only its class is kept.
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", kind.__name__)
            self._span.set_status(StatusCode.ERROR)
        self._block.__exit__(None, None, None)

    @property
    def trace_id(self) -> str | None:
        """The id of the trace that the call is part of, if there is one."""
        context = self._span and self._span.get_span_context()
        return f"{context.trace_id:032x}" if context and context.is_valid else None

    def touched(self, facts: Sequence[Any]) -> None:
        """Say which facts the call has shown or written."""
        if self._span and self._span.is_recording():
            self._span.set_attribute("gen_ai.memory.record.count", len(facts))
            if len(facts) == 1:
                self._span.set_attribute("gen_ai.memory.record.id", facts[0].id)


def _captures_content() -> bool:
    return os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
