"""The same few calls through Python and through HTTP, with the same plain answers."""

import hashlib
import http.client
import json
import os
import re
from datetime import datetime
from urllib.parse import urlencode

import psycopg

from everwas import Conflict, Locked, Unavailable, Unfinished

_MAY_BE_STORED = re.compile(r"may or may not have been stored|commit #\d+ is stored")


class Failed(Exception):
    """A call did not succeed. Unless its outcome is `unknown`, it said that nothing was stored."""

    def __init__(self, kind, message, unknown=False):
        super().__init__(f"{kind}: {message}")
        self.kind = kind
        self.unknown = unknown or bool(_MAY_BE_STORED.search(message))


def digest(answer):
    return hashlib.sha256(json.dumps(answer).encode()).hexdigest()[:16]


def _fact(fields):
    periods = [
        period if isinstance(period, tuple) else period.values() for period in fields["periods"]
    ]
    bounds = [datetime.fromisoformat(str(at)).timestamp() for p in periods for at in p if at]
    return [fields["object"], fields["id"], fields["text"], fields["status"], bounds]


def _found(hits, mode, pending):
    return {
        "hits": [[*_fact(f), round(score, 6)] for f, score in hits],
        "mode": mode,
        "pending": pending,
    }


class PythonDoor:
    def __init__(self, ledger):
        self._ledger, self._app = ledger, None

    def call(self, name, scope, **arguments):
        try:
            return getattr(self, name)(self._ledger.scope(scope), **arguments)
        except (Unavailable, Locked, Conflict) as error:
            raise Failed(type(error).__name__, str(error)) from error
        except Unfinished as error:
            raise Failed("Unfinished", str(error), unknown=True) from error

    def head(self, memory):
        return memory.head()

    def facts(self, memory, **arguments):
        return [_fact(vars(fact)) for fact in memory.facts(**arguments)]

    def search(self, memory, **arguments):
        hits = memory.search(**arguments)
        return _found(((vars(hit.fact), hit.score) for hit in hits), hits.mode, hits.pending)

    def write(self, memory, writes, **stamp):
        if len(writes) == 1:
            return self._ack(memory.remember(**writes[0], **stamp))
        with memory.commit(**stamp) as tx:
            for write in writes:
                tx.remember(**write)
        return self._ack(tx.result)

    def write_within(self, memory, writes, roll_back=False, **stamp):
        """Store the writes and a row of the application's `orders` in one transaction."""
        committing = False
        try:
            self._app = app = self._app or psycopg.connect(os.environ["EVERWAS_URL"])
            with memory.commit(within=app, **stamp) as tx:
                for write in writes:
                    tx.remember(**write)
            if not tx.result.repeated:
                app.execute("INSERT INTO orders VALUES (%s)", [stamp["step"]])
            if roll_back:
                app.rollback()
                raise Failed("RolledBack", "as was meant")
            committing = True
            app.commit()
        except psycopg.Error as error:
            self._hang_up()
            raise Failed("Cut", repr(error), unknown=committing) from error
        except (Unavailable, Locked):
            self._hang_up()
            raise
        return self._ack(tx.result)

    def _hang_up(self):
        if self._app:
            self._app.close()
        self._app = None

    def write_in_run(self, memory, writes, run, shown, into, linked, **stamp):
        scope, subject = shown
        [premise] = self._ledger.scope(scope, run=run).facts(subject=subject)
        write = writes[0] | {"derived_from": [premise] if linked else None}
        return self._ack(self._ledger.scope(into, run=run).remember(**write, **stamp))

    def revert(self, memory, writes, point, **more):
        return self._ack(memory.revert(point, **more))

    def alias(self, memory, writes, entity, others, **stamp):
        return self._ack(memory.alias(entity, others, **stamp))

    def count_in_commit(self, memory, writes, **stamp):
        try:
            with memory.commit(**stamp) as tx:
                self._add_one(tx, writes[0], stamp={})
        except Conflict as conflict:  # A repeat reads another number, so it is other content.
            if not (first := re.search(r"was used by commit #(\d+)", str(conflict))):
                raise
            return {"seq": int(first[1]), "hash": None, "repeated": True}
        return self._ack(tx.result)

    def count_under_lease(self, memory, writes, **stamp):
        with memory.lock("count", wait=1):
            return self._ack(self._add_one(memory, writes[0], stamp))

    def _add_one(self, memory, write, stamp):
        held = memory.facts(subject=write["subject"], predicate=write["predicate"])
        return memory.remember(**write, object=1 + sum(fact.object for fact in held), **stamp)

    def _ack(self, receipt):
        return {"seq": receipt.seq, "hash": receipt.hash, "repeated": receipt.repeated}


class HttpDoor:
    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def call(self, name, scope, **arguments):
        return getattr(self, name)(scope, **arguments)

    def head(self, scope):
        return self._request("head", {"scope": scope})

    def facts(self, scope, **arguments):
        return [_fact(fact) for fact in self._request("facts", {"scope": scope, **arguments})]

    def search(self, scope, **arguments):
        found = self._request("search", {"scope": scope, **arguments})
        hits = ((hit["fact"], hit["score"]) for hit in found["hits"])
        return _found(hits, found["mode"], found["pending"])

    def write(self, scope, writes, **stamp):
        route, body = (
            ("remember", writes[0]) if len(writes) == 1 else ("commit", {"writes": writes})
        )
        receipt = self._request(route, {"scope": scope}, json.dumps(body | stamp))
        return {name: receipt[name] for name in ("seq", "hash", "repeated")}

    def _request(self, route, query, body=None):
        method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
        try:
            self._connection.request(method, f"/v1/{route}?{urlencode(query)}", body, headers)
            response = self._connection.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            raise Failed("Cut", repr(error), unknown=True) from error
        assert response.status in (200, 409, 423, 503), (route, query, response.status, text)
        answer = json.loads(text)
        if response.status != 200:
            raise Failed(answer["error"], answer["message"])
        return answer
