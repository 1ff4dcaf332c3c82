"""A stand-in for a model provider, which answers each memory library in the shape that it expects.

`python3 stand_in.py` prints its base URL and serves until it is stopped. Equal requests get equal
replies. What it "extracts" is what the user said in the request, so a planted fact can be found
again. `GET /books` counts what it has served, in all and by model.
"""

import base64
import json
import math
import re
import struct
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]
Reply = str | list[Call]

DIMENSIONS = 256
SHORT_ANSWER = "A short answer."
COLUMNS = ("chat", "embeddings", "input_tokens", "output_tokens")


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def tokens(value: Any) -> int:
    return math.ceil(len(json.dumps(value)) / 4)


def between(text: str, start: str, end: str) -> str:
    """What follows the last `start`, up to `end`."""
    return text.rpartition(start)[2].partition(end)[0].strip()


def said_by_user(transcript: str) -> list[str]:
    lines = re.findall(r"\buser: +(\S.*)", transcript, re.IGNORECASE)
    return list(dict.fromkeys(line.strip() for line in lines))


def keywords(text: str) -> list[str]:
    return sorted(dict.fromkeys(words(text)), key=len, reverse=True)[:3]


class Chat:
    """A chat request, as the functions below look at it."""

    def __init__(self, body: Json) -> None:
        self.model = str(body.get("model"))
        self.messages: list[Json] = body["messages"]
        self.tools = {tool["function"]["name"] for tool in body.get("tools") or []}
        choice = body.get("tool_choice")
        self.forced_tool = choice["function"]["name"] if isinstance(choice, dict) else None
        self.schema: Json = (
            (body.get("response_format") or {}).get("json_schema", {}).get("schema", {})
        )
        self.text = "\n".join(map(self.text_of, self.messages))
        users = [message for message in self.messages if message["role"] == "user"]
        self.prompt = self.text_of(users[-1]) if users else ""

    @staticmethod
    def text_of(message: Json) -> str:
        content = message.get("content") or ""
        if isinstance(content, str):
            return content
        return "\n".join(part.get("text", "") for part in content)


def judge(chat: Chat) -> Reply | None:
    return '{"answer":"yes","label":"CORRECT"}' if chat.model.startswith("judge") else None


def mem0(chat: Chat) -> Reply | None:
    if "## New Messages" not in chat.prompt:
        return None
    new = between(chat.prompt, "## New Messages", "## Observation Date")
    # Its JavaScript edition does not say who spoke.
    facts = said_by_user(new) or [line for line in new.splitlines() if line.strip()]
    return json.dumps({"memory": [{"id": str(n), "text": fact} for n, fact in enumerate(facts)]})


def langmem(chat: Chat) -> Reply | None:
    if "Memory" not in chat.tools:
        return None
    facts = re.findall(r"= Human Message =+\s+(.+)", chat.prompt) or ["The user said nothing."]
    return [("Memory", {"content": fact}) for fact in dict.fromkeys(facts)]


def a_mem(chat: Chat) -> Reply | None:
    if "Content for analysis:" in chat.prompt:
        topic = ", ".join(keywords(chat.prompt.partition("Content for analysis:")[2]))
        return f"KEYWORDS: {topic}\nCONTEXT: A remark on {topic}.\nTAGS: {topic}"
    if "DECISION:" in chat.prompt:
        return "DECISION: STRENGTHEN\nREASON: They share words."
    if "CONNECTIONS:" in chat.prompt:
        nearest = re.findall(r"memory index:(\d+)", chat.prompt)[:1]
        return f"CONNECTIONS: {', '.join(nearest)}\nTAGS: linked"
    if chat.prompt.startswith("List the keywords"):
        return ", ".join(words(chat.prompt.partition("\n")[2]))
    return None


def nemori(chat: Chat) -> Reply | None:
    said = said_by_user(chat.prompt)
    if count := re.search(r"numbered from 1 to (\d+)", chat.prompt):
        indices = list(range(1, int(count[1]) + 1))
        return json.dumps({"episodes": [{"indices": indices, "topic": "A conversation"}]})
    if '"merge_target_id"' in chat.prompt:
        return json.dumps({"decision": "new", "merge_target_id": None, "reason": "It is new."})
    if '"statements"' in chat.prompt:
        episode = between(chat.prompt, "Episode Content:", "\n")
        return json.dumps({"statements": [episode] if "Episode Content:" in chat.prompt else said})
    if "Boundary detection reason" in chat.prompt:
        times = re.findall(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", chat.prompt)
        content = " ".join(said) or "The user said nothing."
        title = " ".join(keywords(content))
        return json.dumps({"title": title, "content": content, "timestamp": times[0]})
    return None


def memoryos(chat: Chat) -> Reply | None:
    role, said = chat.text_of(chat.messages[0]), said_by_user(chat.prompt)
    if "continuity detector" in role:
        return "true"
    if "analyzing dialogue topics" in role:
        # One theme for all, so that it grows hot and reaches long-term memory.
        return json.dumps([{"theme": "chat", "keywords": ["chat"], "content": "A conversation."}])
    if "user preference analysis" in role:
        return "The user asks questions and likes short answers."
    if "knowledge extraction assistant" in role:
        facts = "\n".join(f"- {fact.partition(' (Timestamp')[0]}" for fact in said)
        return f"【User Private Data】\n{facts}\n【Assistant Knowledge】\n- None"
    return None


def mirix(chat: Chat) -> Reply | None:
    if chat.forced_tool == "update_topic":
        return [("update_topic", {"topic": "the conversation"})]
    if "send_message" in chat.tools:
        answer = {"inner_thoughts": "I know this.", "message": SHORT_ANSWER, "topic": "a question"}
        return [("send_message", answer)]
    if "finish_memory_update" not in chat.tools:
        return None
    if "trigger_memory_update" in chat.tools:
        return [("trigger_memory_update", {"memory_types": ["episodic", "semantic"]})]
    details = " ".join(said_by_user(chat.prompt)) or "The user said nothing."
    item = {"summary": details[:80], "details": details, "tree_path": ["chat"]}
    if "episodic_memory_insert" in chat.tools:
        time = re.search(r"Timestamp: (\d\S+ \S+)", chat.prompt)
        item |= {"event_type": "user_message", "actor": "user"}
        item["occurred_at"] = time[1] if time else "2000-01-01 00:00:00"
        return [("episodic_memory_insert", {"items": [item]})]
    if "semantic_memory_insert" in chat.tools:
        item |= {"name": " ".join(keywords(details)), "source": "chat"}
        return [("semantic_memory_insert", {"items": [item]})]
    return [("finish_memory_update", {})]


def openclaw(chat: Chat) -> Reply | None:
    if "memory_search" not in chat.tools or chat.messages[-1]["role"] == "tool":
        return None
    return [("memory_search", {"query": chat.prompt.strip().splitlines()[-1]})]


def filled(schema: Json, definitions: Json, given: Any = None) -> Any:
    """The least value that fits a JSON schema, with as much of `given` as it has a place for."""
    if "$ref" in schema:
        return filled(definitions[schema["$ref"].rpartition("/")[2]], definitions, given)
    if "anyOf" in schema:
        is_optional = {"type": "null"} in schema["anyOf"]
        return (
            None
            if is_optional and given is None
            else filled(schema["anyOf"][0], definitions, given)
        )
    if "properties" in schema:
        return {
            name: filled(field, definitions, (given or {}).get(name))
            for name, field in schema["properties"].items()
        }
    if schema.get("type") == "array":
        return [filled(schema["items"], definitions, item) for item in given or []]
    least = {"string": "", "integer": 0, "number": 0, "boolean": False}.get(schema.get("type", ""))
    return schema.get("enum", [least])[0] if given is None else given


def topics(transcript: str) -> list[tuple[str, str]]:
    """Each thing that the user said, after its longest word, for a graph to link the user to."""
    return [(keywords(fact)[0], fact) for fact in said_by_user(transcript) if words(fact)]


def graphiti(chat: Chat) -> Json:
    message = re.search(r"<CURRENT.MESSAGE>(.*?)</CURRENT.MESSAGE>", chat.prompt, re.DOTALL)
    said = topics(message[1] if message else "")
    time = re.search(r"<REFERENCE_TIME>\s*(\S+ \S+)", chat.prompt)
    edge = {"source_entity_name": "User", "relation_type": "SAID", "valid_at": time and time[1]}
    return {
        "extracted_entities": [{"name": name} for name in ["User", *dict(said)]],
        "edges": [{**edge, "target_entity_name": topic, "fact": fact} for topic, fact in said],
    }


def cognee(chat: Chat) -> Json:
    said = topics(chat.prompt)
    edge = {"source_node_id": "User", "relationship_name": "said"}
    return {
        "nodes": [
            {"id": name, "name": name, "type": "Topic", "description": name}
            for name in ["User", *dict(said)]
        ],
        "edges": [{**edge, "target_node_id": topic, "description": fact} for topic, fact in said],
    }


def by_schema(chat: Chat) -> Reply | None:
    """The graph libraries ask many things. Empty replies do for all but their extraction."""
    if not chat.schema:
        return None
    extract = cognee if "nodes" in chat.schema.get("properties", {}) else graphiti
    return json.dumps(filled(chat.schema, chat.schema.get("$defs", {}), extract(chat)))


# The first that knows the request answers it. Tools tell more surely than words in a prompt.
SHAPES: list[Callable[[Chat], Reply | None]] = [
    judge,
    langmem,
    mirix,
    openclaw,
    mem0,
    a_mem,
    nemori,
    memoryos,
    by_schema,
]


def complete(body: Json) -> Json:
    chat = Chat(body)
    replies = (shape(chat) for shape in SHAPES)
    reply = next((reply for reply in replies if reply is not None), SHORT_ANSWER)
    message: Json = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        request_id = zlib.crc32(chat.text.encode())
        message["content"] = None
        message["tool_calls"] = [
            {
                "id": f"call_{request_id}_{place}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for place, (name, arguments) in enumerate(reply)
        ]
    finish = "stop" if isinstance(reply, str) else "tool_calls"
    read, written = tokens(chat.text), tokens(reply)
    return {
        "id": "chatcmpl-stand-in",
        "object": "chat.completion",
        "created": 0,
        "model": chat.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def vector(item: str | list[int], size: int) -> list[float]:
    """Texts are as near as the words that they share make them."""
    counts = [0.0] * size
    for word in set(words(str(item))) or {""}:
        counts[zlib.crc32(word.encode()) % size] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]


def embed(body: Json) -> Json:
    given = body["input"]
    items = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    rows = []
    for index, item in enumerate(items):
        floats = vector(item, body.get("dimensions") or DIMENSIONS)
        packed = base64.b64encode(struct.pack(f"<{len(floats)}f", *floats)).decode()
        embedding = packed if body.get("encoding_format") == "base64" else floats
        rows.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": tokens(items), "total_tokens": tokens(items)}
    return {"object": "list", "model": body.get("model"), "data": rows, "usage": usage}


class Books:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._models: dict[str, Counter[str]] = defaultdict(Counter)

    def enter(self, kind: str, reply: Json) -> None:
        with self._lock:
            book = self._models[str(reply["model"])]
            book[kind] += 1
            book["input_tokens"] += reply["usage"]["prompt_tokens"]
            book["output_tokens"] += reply["usage"].get("completion_tokens", 0)

    def read(self) -> Json:
        with self._lock:
            models = {
                model: {column: book[column] for column in COLUMNS}
                for model, book in self._models.items()
            }
        totals = {column: sum(book[column] for book in models.values()) for column in COLUMNS}
        return {**totals, "models": models}


BOOKS = Books()
ROUTES = {"/v1/chat/completions": ("chat", complete), "/v1/embeddings": ("embeddings", embed)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path in ("/books", "/v1/books"):
            self.send_json(200, BOOKS.read())
        else:
            self.refuse(404, f"there is no {self.path}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path not in ROUTES:
            self.refuse(404, f"there is no {self.path}")
            return
        kind, serve = ROUTES[self.path]
        try:
            reply = serve(json.loads(body))
        except (LookupError, TypeError, ValueError) as error:
            self.refuse(400, repr(error))
            return
        BOOKS.enter(kind, reply)
        self.send_json(200, reply)

    def refuse(self, status: int, message: str) -> None:
        self.send_json(status, {"error": {"message": message}})

    def send_json(self, status: int, value: Json) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    # A worker opens many connections at once, and the default is 5.
    request_queue_size = 256


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
