"""The sweep's mapping of an MCP server's tools: arguments to fill in, and hits to read."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from memsweep import Hit

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def check_call(name: str, call: Any, extra_keys: Sequence[str] = ()) -> None:
    """Checks the shape of the option `add` or `search`."""
    if not (isinstance(call, dict) and "tool" in call and isinstance(call.get("arguments"), dict)):
        raise ValueError(f"the option `{name}` needs a `tool`, and a table of `arguments`")
    keys = ["tool", "arguments", *extra_keys]
    for key, value in call.items():
        if key not in keys:
            raise ValueError(f"`{name}` has no key `{key}`; it takes {', '.join(keys)}")
        if key != "arguments" and not isinstance(value, str):
            raise ValueError(f"`{name}.{key}` must be text")


def fill(template: Any, values: Mapping[str, Any], option: str) -> Any:
    """Replaces each `{name}` in the template's texts. What is put in is never expanded.

    A placeholder that stands alone keeps its value's type, and if that is `None` its key is left
    out.
    """

    def value(placeholder: re.Match[str]) -> Any:
        if placeholder[1] not in values:
            known = ", ".join(f"{{{name}}}" for name in values)
            raise ValueError(f"`{option}` has the placeholder {placeholder[0]}; it takes {known}")
        return values[placeholder[1]]

    if isinstance(template, dict):
        filled = {key: fill(item, values, option) for key, item in template.items()}
        return {key: item for key, item in filled.items() if item is not None}
    if isinstance(template, list):
        return [fill(item, values, option) for item in template]
    if not isinstance(template, str):
        return template
    if alone := _PLACEHOLDER.fullmatch(template):
        return value(alone)
    return _PLACEHOLDER.sub(lambda placeholder: _as_text(value(placeholder)), template)


def read_hits(search: Mapping[str, Any], structured: Any, texts: Sequence[str]) -> list[Hit]:
    """The hits in a tool's result, which has blocks of text and perhaps structured content."""
    if "hits" in search:
        # Data comes as structured content, as JSON in text, or both. A bare list is only in text.
        documents = [structured] if structured and search["hits"] else []
        items = _follow(search, "hits", [*documents, _parsed("\n".join(texts))])
        if not isinstance(items, list):
            raise ValueError(f"`search.hits` must lead to a list, and not to {_excerpt(items)}")
    elif "text" in search or "session" in search:
        items = list(map(_parsed, texts))
    else:
        items = list(texts)
    return [_hit(search, item) for item in items]


def _hit(search: Mapping[str, Any], item: Any) -> Hit:
    text = _as_text(_follow(search, "text", [item]) if "text" in search else item)
    if "session" not in search:
        return Hit(text)
    # A server may wrap the id, as in "notes/session-12". What it made itself may have none.
    numbers = re.findall(r"\d+", _as_text(_follow(search, "session", [item])))
    return Hit(text, [int(number) for number in numbers[-1:]])


def _follow(search: Mapping[str, Any], key: str, documents: Sequence[Any]) -> Any:
    """What a path such as `data.results` leads to, in the first document that has it."""
    for value in documents:
        for step in filter(None, search[key].split(".")):
            if not (isinstance(value, dict) and step in value):
                break
            value = value[step]
        else:
            return value
    first = documents[0]
    seen = f"the keys {', '.join(first)}" if isinstance(first, dict) else _excerpt(first)
    raise ValueError(f"`search.{key}` is `{search[key]}`, but the server gave {seen}")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _excerpt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:300]
