#!/usr/bin/env python3
"""A strict OpenAI-compatible provider on loopback that keeps its own books.

It is the outside referee for rate limits, billing and fault handling: it
refuses what exceeds its limits, and GET /stats says what it really served.
Its replies are canned, so scores obtained against it say nothing about a model.

The model name picks the reply:
  judge-yes*, judge-no*   always that verdict: as JSON under every benchmark's key
                          if the prompt mentions JSON, else a bare YES or NO
  judge-garbage*          prose that holds no verdict
  empty*                  an empty answer cut off by the length limit
  anything else           a short answer that depends on the prompt alone

A token is four characters. Limits are token buckets that hold one second's
worth, and a request is charged its prompt plus its output cap on arrival.
The remaining-* headers count by the minute, so they cannot show a burst.
`billed_again` counts every repeat of a model and prompt, and `most_billed` is how
often the most repeated one was billed. Nothing is streamed.

POST /incidents takes the fields of an `Incident`, such as an outage.
"""

import argparse
import asyncio
import hashlib
import json
import math
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
EMBEDDING_SIZE = 64


@dataclass
class Reply:
    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Incident:
    """Once `after` calls are served, every `every`th request fails, `count` times or for `seconds`.

    A `status` of 0 resets the connection, and 200 sends a body that is no reply.
    """

    status: int
    billed: bool = False
    after: int = 0
    every: int = 1
    count: float = math.inf
    seconds: float = math.inf
    seen: int = 0
    ends_at: float | None = None

    def strikes(self, calls: int) -> bool:
        if calls < self.after:
            return False
        self.ends_at = self.ends_at or time.monotonic() + self.seconds
        self.seen += 1
        is_over = self.seen > self.count * self.every or time.monotonic() > self.ends_at
        return not is_over and self.seen % self.every == 0


class Bucket:
    """Refills at `per_minute`; one oversized charge may overdraw a full bucket."""

    def __init__(self, per_minute: float) -> None:
        self.per_minute = per_minute
        self.rate = per_minute / 60
        self.capacity = max(self.rate, 1.0)
        self.level = self.capacity
        self.at = time.monotonic()

    def wait_for(self, charge: float) -> float:
        now = time.monotonic()
        self.level = min(self.capacity, self.level + (now - self.at) * self.rate)
        self.at = now
        return max(0.0, min(charge, self.capacity) - self.level) / self.rate


def tokens(text: str) -> int:
    return math.ceil(len(text) / 4)


def prompt_of(request: Json) -> str:
    if "input" in request:
        return "\n".join(inputs_of(request))
    parts = []
    for message in request["messages"]:
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        parts.append(content)
    return "\n".join(parts)


def inputs_of(request: Json) -> list[str]:
    given = request["input"]
    return [given] if isinstance(given, str) else [str(item) for item in given]


def verdict(yes: bool, prompt: str) -> str:
    if "json" not in prompt.lower():
        return "YES" if yes else "NO"
    return json.dumps(
        {
            "answer": "yes" if yes else "no",
            "label": "CORRECT" if yes else "WRONG",
            "correct": yes,
            "score": 1.0 if yes else 0.0,
            "confidence": 1.0,
            "explanation": "canned",
            "reason": "canned",
        }
    )


def embed(text: str) -> list[float]:
    vector = [0.0] * EMBEDDING_SIZE
    for word in text.lower().split():
        vector[hashlib.md5(word.encode()).digest()[0] % EMBEDDING_SIZE] += 1
    norm = math.hypot(*vector) or 1.0
    return [value / norm for value in vector]


def error(status: int, code: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, {"error": {"message": code, "type": code, "code": code}}, headers or {})


class Provider:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        limits = {"requests": options.rpm, "tokens": options.tpm}
        self.buckets = {unit: Bucket(limit) for unit, limit in limits.items() if limit}
        self.random = random.Random(options.seed)
        self.counts: Counter[str] = Counter()
        self.by_model: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.billed: Counter[bytes] = Counter()
        self.resets: Counter[tuple[str, str]] = Counter()
        self.incidents: list[Incident] = []
        self.in_flight = 0
        self.first_at = self.last_at = 0.0

    def text_for(self, model: str, prompt: str) -> str:
        if model.startswith(("judge-yes", "judge-no")):
            return verdict(model.startswith("judge-yes"), prompt)
        if model.startswith("judge-garbage"):
            return "That is hard to tell."
        if model.startswith("empty"):
            return ""
        return f"Reply {hashlib.sha256(prompt.encode()).hexdigest()[:16]}."

    def stats(self) -> Json:
        names = "calls input_tokens output_tokens billed_again refused faults peak_in_flight probes"
        return {name: self.counts[name] for name in names.split()} | {
            "billed_faults": self.counts["billed_faults"],
            "most_billed": max(self.billed.values(), default=0),
            "busy_seconds": self.last_at - self.first_at,
            "by_model": self.by_model,
        }

    def admit(self, charges: dict[str, int]) -> Reply | None:
        wait = max((b.wait_for(charges[unit]) for unit, b in self.buckets.items()), default=0.0)
        if self.options.concurrency and self.in_flight >= self.options.concurrency:
            wait = max(wait, 0.1)
        if wait:
            self.counts["refused"] += 1
            later = {
                "retry-after": str(math.ceil(wait)),
                "retry-after-ms": str(math.ceil(wait * 1000)),
            }
            return error(429, "rate_limit_exceeded", later | self.limit_headers())
        for unit, bucket in self.buckets.items():
            bucket.level -= charges[unit]
        return None

    def limit_headers(self) -> dict[str, str]:
        headers = {}
        for unit, bucket in self.buckets.items():
            used = bucket.capacity - bucket.level
            headers[f"x-ratelimit-limit-{unit}"] = str(bucket.per_minute)
            headers[f"x-ratelimit-remaining-{unit}"] = str(max(0, int(bucket.per_minute - used)))
            headers[f"x-ratelimit-reset-{unit}"] = f"{math.ceil(used / bucket.rate * 1000)}ms"
        return headers

    def fault(self, model: str, prompt: str) -> Reply:
        self.counts["faults"] += 1
        choice = self.random.randrange(4)
        # A client cannot know that a reset was free, and may give up after three.
        if choice == 0 and self.resets[model, prompt] < 2:
            self.resets[model, prompt] += 1
            raise ConnectionResetError
        return [error(500, "server_error"), error(503, "overloaded"), error(200, "upstream_error")][
            choice - 1
        ]

    def fail(self, incident: Incident, model: str, prompt: str) -> Reply:
        self.counts["faults"] += 1
        if incident.billed:
            self.counts["billed_faults"] += 1
            self.bill(model, prompt, tokens(self.text_for(model, prompt)))
        if not incident.status:
            raise ConnectionResetError
        return Reply(incident.status, {"detail": "from the ingress"})

    def bill(self, model: str, prompt: str, output_tokens: int) -> Json:
        key = hashlib.sha256(f"{model}\0{prompt}".encode()).digest()
        self.counts["billed_again"] += key in self.billed
        self.billed[key] += 1
        self.counts["probes"] += prompt.startswith("Health check")
        input_tokens = tokens(prompt)
        for book in (self.counts, self.by_model[model]):
            book.update(calls=1, input_tokens=input_tokens, output_tokens=output_tokens)
        return {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }

    async def serve(self, path: str, request: Json) -> Reply:
        model, prompt = request["model"].strip(), prompt_of(request)
        if not prompt:
            return error(400, "invalid_request_error")
        if self.options.quota and self.counts["calls"] + self.in_flight >= self.options.quota:
            return error(429, "insufficient_quota")
        if self.options.context and tokens(prompt) > self.options.context:
            return error(400, "context_length_exceeded")
        cap = request.get("max_completion_tokens") or request.get("max_tokens") or 0
        if refusal := self.admit({"requests": 1, "tokens": tokens(prompt) + cap}):
            return refusal
        if self.random.random() < self.options.fault_rate:
            return self.fault(model, prompt)
        for incident in self.incidents:
            if incident.strikes(self.counts["calls"]):
                return self.fail(incident, model, prompt)

        self.first_at = self.first_at or time.monotonic()
        self.in_flight += 1
        self.counts["peak_in_flight"] = max(self.counts["peak_in_flight"], self.in_flight)
        if self.options.latency_ms:
            await asyncio.sleep(self.options.latency_ms / 1000)
        self.in_flight -= 1
        self.last_at = time.monotonic()

        if path.endswith("/embeddings"):
            rows = [
                {"object": "embedding", "index": i, "embedding": embed(t)}
                for i, t in enumerate(inputs_of(request))
            ]
            body = {"object": "list", "data": rows, "usage": self.bill(model, prompt, 0)}
        else:
            text = self.text_for(model, prompt)
            message = {"role": "assistant", "content": text}
            body = {
                "id": f"chatcmpl-{self.counts['calls']}",
                "object": "chat.completion",
                "created": int(time.time()),
                "choices": [
                    {"index": 0, "message": message, "finish_reason": "stop" if text else "length"}
                ],
                "usage": self.bill(model, prompt, tokens(text)),
            }
        return Reply(200, body | {"model": model}, self.limit_headers())

    async def route(self, path: str, headers: dict[str, str], body: bytes) -> Reply:
        if path == "/stats":
            return Reply(200, self.stats())
        if path == "/incidents":
            self.incidents.append(Incident(**json.loads(body)))
            return Reply(200, {})
        if self.options.key and headers.get("authorization") != f"Bearer {self.options.key}":
            return error(401, "invalid_api_key")
        if not path.endswith(("/chat/completions", "/embeddings")):
            return error(404, "unknown_url")
        try:
            return await self.serve(path, json.loads(body))
        except (AttributeError, KeyError, TypeError, ValueError):
            return error(400, "invalid_request_error")

    async def connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {
                    k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)
                }
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                reply = await self.route(start.split()[1], headers, body)
                payload = json.dumps(reply.body).encode()
                sent = reply.headers | {
                    "content-type": "application/json",
                    "content-length": str(len(payload)),
                }
                head = f"HTTP/1.1 {reply.status} -\r\n" + "".join(
                    f"{k}: {v}\r\n" for k, v in sent.items()
                )
                writer.write(head.encode() + b"\r\n" + payload)
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def run(self) -> None:
        server = await asyncio.start_server(
            self.connection, "127.0.0.1", self.options.port, backlog=4096
        )
        print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
        await server.serve_forever()


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for flag, meaning in {
        "--port": "0 picks a free one; the base URL is printed",
        "--latency-ms": "time that each reply takes",
        "--rpm": "requests a minute",
        "--tpm": "tokens a minute",
        "--concurrency": "requests in flight",
        "--quota": "calls served before insufficient_quota",
        "--context": "longest prompt, in tokens",
        "--seed": "seed of the faults",
    }.items():
        parser.add_argument(flag, type=int, default=0, help=meaning)
    parser.add_argument(
        "--fault-rate",
        type=float,
        default=0.0,
        help="share of unbilled resets, 5xx and errors in a 200",
    )
    parser.add_argument("--key", help="the only API key accepted")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    asyncio.run(Provider(parse_options()).run())
