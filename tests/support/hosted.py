"""A stand-in for hosted models, and a small embedding whose geometry a test can predict."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def bag_of_words(texts, size=64, seed=""):
    vectors = [[0.0] * size for _ in texts]
    for text, vector in zip(texts, vectors, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32((word + seed).encode()) % size] += 1
            vector[zlib.adler32((word + seed).encode()) % size] += 0.37
    return vectors


class Hosted(ThreadingHTTPServer):
    """Embedding a text with `poison` in it fails, and so does all while `gate` is not set.

    The chat model works through `script`, and repeats its last entry: a list of items, a text, an
    HTTP status, a whole choice, or a function from the question to one of those.

    `objection` is a function from a request's body to None, or to the status, message and headers
    with which to turn it down.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.poison, self.reply = [], None, None
        self.script, self.objection, self.keys = [[]], lambda _: None, []
        self.gate = threading.Event()
        self.gate.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed worker hangs up."""

    def questions(self):
        return [
            json.loads(b["messages"][1]["content"]) for _, b in self.requests if "messages" in b
        ]

    def embedded(self):
        return [text for _, body in self.requests for text in body.get("input", [])]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, body))
        self.server.gate.wait(60)
        self.server.keys.append(authorization := self.headers.get("Authorization"))
        status, message, headers = self.server.objection(body) or (None, None, {"Retry-After": "0"})
        status, reply = (status, {"error": message}) if status else self.answer(body, authorization)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.reply or reply).encode())

    def answer(self, body, authorization):
        poison = self.server.poison
        if authorization != "Bearer key-hunter2" or (poison and poison in json.dumps(body)):
            return 500, {"error": f"no good, with {authorization}"}
        if self.path == "/v1/embeddings":
            vectors = bag_of_words(body["input"], int(body["model"].split("-")[1]), body["model"])
            return 200, {
                "data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)][::-1]
            }
        if self.path == "/v1/v2/rerank":
            scored = [
                {"index": n, "relevance_score": len(t)} for n, t in enumerate(body["documents"])
            ]
            return 200, {"results": scored[::-1]}
        question = json.loads(body["messages"][1]["content"])
        if "known" in question:
            return self.follow_script(question)
        passages = question["passages"].values()
        scores = json.dumps({"scores": [len(text) for text in passages]})
        content = f'<think>Like {{"scores": [1]}}?</think>\n```json\n{scores}\n```'
        return 200, {"choices": [{"message": {"content": content}}]}

    def follow_script(self, question):
        script = self.server.script
        entry = script.pop(0) if len(script) > 1 else script[0]
        entry = entry(question) if callable(entry) else entry
        if isinstance(entry, int):
            return entry, {"error": "response_format is not supported" if entry == 400 else "no"}
        text = json.dumps({"items": entry}) if isinstance(entry, list) else entry
        return 200, {"choices": [{"message": {"content": text}} if isinstance(text, str) else text]}

    def log_message(self, *_):
        pass
