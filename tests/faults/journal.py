"""What each client meant to do and what it was told, in a file that outlasts a `kill -9`.

An entry is a `start` of a process, an `intent` to write, its `ack`, a call that `failed`, a write
that was `dropped` rather than sent again, or a `read` of the past with the digest of its answer.
"""

import json
import os
from collections import Counter, defaultdict


def entries(path):
    """A kill may leave the last line unfinished."""
    with path.open("rb") as file:
        yield from (json.loads(line) for line in file if line.endswith(b"\n"))


class Journal:
    def __init__(self, path):
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        whole = path.read_bytes().rpartition(b"\n")
        os.ftruncate(self._file, len(whole[0] + whole[1]))
        self.length = whole[0].count(b"\n") + len(whole[1])
        # The last write, unless it was acknowledged.
        self.unfinished = None
        if (at := whole[0].rfind(b'{"is": "intent"')) >= 0:
            intent, *later = map(json.loads, whole[0][at:].splitlines())
            if not any(entry["is"] in ("ack", "dropped") for entry in later):
                self.unfinished = intent

    def note(self, kind, **fields):
        os.write(self._file, json.dumps({"is": kind, **fields}).encode() + b"\n")
        self.length += 1

    def close(self):
        os.close(self._file)


class Progress:
    """Running counts over all the journals in a folder, for each client and in total."""

    def __init__(self, folder):
        self._folder = folder
        self._offsets, self._sizes = Counter(), {}
        self.counts = defaultdict(Counter)
        self.pids = {}

    def refresh(self):
        for path in self._folder.iterdir():
            with path.open("rb") as file:
                file.seek(self._offsets[path])
                lines = file.read().split(b"\n")[:-1]
            for line in lines:
                self._offsets[path] += len(line) + 1
                self._count(path.name, json.loads(line))

    def total(self, what, door=""):
        return sum(counts[what] for name, counts in self.counts.items() if name.startswith(door))

    def _count(self, client, entry):
        counts = self.counts[client]
        counts[entry["is"]] += 1
        match entry["is"]:
            case "start":
                self.pids[client] = entry["pid"]
                counts["interrupted"] += entry["unfinished"] is not None
            case "intent":
                self._sizes[client] = len(entry["writes"])
            case "ack":
                counts["writes"] += self._sizes[client]
                counts["repeated"] += entry["repeated"]
            case "failed":
                counts["broken"] += entry["error"].startswith(("Unavailable", "Cut"))
