"""Takes three batches through a stand-in with its maker's SDK, and prints each reply's text."""

# /// script
# requires-python = ">=3.10"
# dependencies = ["anthropic==2.25.0", "google-genai==3.12.0", "openai==3.76.1"]
# ///

import io
import json
import sys

kind, url = sys.argv[1:]
MESSAGES = [{"role": "user", "content": "Hello"}]


def with_openai():
    import openai

    # A strict client refuses a reply that does not fit the SDK's own types.
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="k", _strict_response_validation=True)
    path = "/v1/chat/completions"
    body = {"model": "m", "messages": MESSAGES}
    line = json.dumps({"custom_id": "a", "method": "POST", "url": path, "body": body})
    file = client.files.create(file=("a.jsonl", line.encode()), purpose="batch")
    batch = client.batches.create(
        input_file_id=file.id, endpoint=path, completion_window="24h", metadata={"tag": "t"}
    )
    while batch.status != "completed":
        batch = client.batches.retrieve(batch.id)
    assert [it.metadata for it in client.batches.list() if it.id == batch.id] == [{"tag": "t"}]
    assert client.files.delete(file.id).deleted
    result = json.loads(client.files.content(batch.output_file_id).text)
    reply = openai.types.chat.ChatCompletion.model_validate(result["response"]["body"])
    return reply.choices[0].message.content


def with_anthropic():
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key="k", _strict_response_validation=True)
    batches = client.messages.batches
    params = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    batch = batches.create(requests=[{"custom_id": "a", "params": params}])
    while batch.processing_status != "ended":
        batch = batches.retrieve(batch.id)
    assert batch.id in [it.id for it in batches.list()]
    (line,) = batches.results(batch.id)
    return line.result.message.content[0].text


def with_gemini():
    from google import genai

    client = genai.Client(api_key="k", http_options={"base_url": url, "api_version": "v1beta"})
    line = json.dumps({"key": "a", "request": {"contents": [{"parts": [{"text": "Hello"}]}]}})
    file = client.files.upload(file=io.BytesIO(line.encode()), config={"mime_type": "jsonl"})
    batch = client.batches.create(model="m", src=file.name, config={"display_name": "t"})
    while batch.state.name != "JOB_STATE_SUCCEEDED":
        batch = client.batches.get(name=batch.name)
    assert [it.display_name for it in client.batches.list() if it.name == batch.name] == ["t"]
    result = json.loads(client.files.download(file=batch.dest.file_name))
    return result["response"]["candidates"][0]["content"]["parts"][0]["text"]


for _ in range(3):
    print({"openai": with_openai, "anthropic": with_anthropic, "gemini": with_gemini}[kind]())
