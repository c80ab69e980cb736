"""The bodies of requests. These give the shapes, and the ledger checks the values."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...ledger.versioning.merge import Resolve

Point = int | str


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class Keyed(Body):
    key: str | None = Field(None, description="Or the `Idempotency-Key` header.")


class Previewed(Body):
    dry_run: bool = False
    expect_effect: str | None = Field(None, description="The `effect` of a dry run, or a review.")


class Stamped(Keyed):
    step: str | None = None
    message: str | None = None
    source: Any = None
    expect_head: int | None = None


class Spoken(Stamped):
    said_at: str | None = None


class Write(Spoken):
    unchanged_since: Point | None = None


class Claimed(Write):
    text: str | None = None
    subject: str | None = None
    predicate: str | None = None
    object: Any = None


class Worded(Claimed):
    exclusive: bool | None = None
    type: str | None = None
    confidence: float | None = None
    metadata: dict[str, Any] | None = None


class Remember(Worded):
    valid_from: str | None = None
    valid_to: str | None = None
    ttl: float | str | None = None


class Reconfirm(Write):
    fact: str


class Supersede(Remember):
    fact: str


class Correct(Worded):
    fact: str


class End(Claimed):
    fact: str | None = None
    at: str | None = None


class Retract(Claimed):
    fact: str | None = None
    valid_from: str | None = None
    valid_to: str | None = None


class OneOfMany(Remember, End):
    op: Literal["remember", "reconfirm", "supersede", "correct", "end", "retract"] = "remember"


class Commit(Spoken):
    writes: Annotated[list[OneOfMany], Field(min_length=1)]


class Add(Spoken):
    messages: str | list[dict[str, Any]]
    metadata: dict[str, Any] | None = None
    extract: Literal["auto", "facts", "verbatim"] = "auto"
    assistant: bool = False
    wait: bool | None = None


class Selecting(Body):
    by_actor: str | None = None
    since: str | None = None
    until: str | None = None


class Revert(Stamped, Selecting, Previewed):
    points: list[Point] = []


class RevertScopes(Keyed, Selecting):
    point: str | None = None
    step: str | None = None
    message: str | None = None
    dry_run: bool = False
    expect_effect: dict[str, str] | None = Field(None, description="By scope, from a dry run.")


class Restore(Stamped, Previewed):
    point: Point


class Named(Keyed):
    name: str
    at: Point | None = None


class Accept(Stamped, Previewed):
    name: str
    resolve: Resolve | None = None


class Merge(Accept):
    pass


class Close(Keyed):
    name: str
    message: str | None = None


class Declare(Keyed, Previewed):
    predicate: str
    exclusive: bool
    aliases: list[str] = []
    description: str | None = None


class Erase(Keyed):
    fact: str | list[str] | None = None
    subject: str | None = None
    mentions: str | None = None
    sources_older_than: float | str | None = None
    everything: bool = False
    dry_run: bool = False
    step: str | None = None
    message: str | None = None
