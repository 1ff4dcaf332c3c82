"""Prints each request of a JSON file that does not fit its provider's SDK."""

# /// script
# requires-python = ">=3.10"
# dependencies = [
#   "anthropic==2.25.0", "fireworks-ai==1.2.49", "google-genai==3.12.0", "groq==1.7.0",
#   "mistralai==3.14.0", "openai==3.76.1", "openrouter==1.3.277", "pydantic>=2.12",
#   "together==3.7.0",
# ]
# ///

import functools
import importlib
import json
import sys
import warnings
from pathlib import Path

from google.genai import types as google
from pydantic import TypeAdapter
from typing_extensions import NotRequired, TypedDict

CHAT = "types.chat.completion_create_params:CompletionCreateParams"
# The others tell their users to take OpenAI's SDK.
BY_PROVIDER = {
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsNonStreaming",
    "fireworks": f"fireworks.{CHAT}NonStreaming",
    "groq": f"groq.{CHAT}",
    "mistral": "mistralai.client.models:ChatCompletionRequestTypedDict",
    "openrouter": "openrouter.components:ChatRequestTypedDict",
    "together": f"together.{CHAT}NonStreaming",
}
BY_OPERATION = {
    "completions": f"openai.{CHAT}NonStreaming",
    "embeddings": "openai.types:EmbeddingCreateParams",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParamsNonStreaming",
    "generateContent": "__main__:GenerateContent",
    "batchEmbedContents": "__main__:BatchEmbedContents",
}


# Google's SDK has types for the parts of a request, and builds the outer object by hand.
class GenerateContent(TypedDict):
    contents: list[google.Content]
    systemInstruction: NotRequired[google.Content]
    generationConfig: google.GenerationConfig


class EmbedContent(TypedDict):
    model: str
    content: google.Content


class BatchEmbedContents(TypedDict):
    requests: list[EmbedContent]


@functools.cache
def adapter(name):
    module, _, kind = name.partition(":")
    return TypeAdapter(getattr(importlib.import_module(module), kind))


def fault(provider, path, body):
    operation = path.replace(":", "/").rpartition("/")[2]
    kind = adapter(BY_PROVIDER.get(provider) or BY_OPERATION[operation])
    if provider == "anthropic" and "-4-5" in body["model"]:
        # The SDK speaks a later version of the API, which has dropped it.
        body.pop("temperature", None)
    try:
        with warnings.catch_warnings():
            # Google's SDK only warns of a value that its enums lack.
            warnings.simplefilter("error")
            # Fields of the type `Iterable` are checked only when they are read.
            kind.dump_json(kind.validate_python(body, extra="forbid"), warnings=False)
    except Exception as error:
        return f"{provider} {path}: {' '.join(str(error).split())[:600]}"
    return None


faults = [fault(**request) for request in json.loads(Path(sys.argv[1]).read_text())]
print(*filter(None, faults), sep="\n")
sys.exit(any(faults))
