"""The benchmark's questions, answered and judged by Inspect AI."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, Model, get_model
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate

url, questions, in_flight = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def model(name: str) -> Model:
    config = GenerateConfig(max_connections=in_flight)
    return get_model(f"openai-api/p/{name}", base_url=url, api_key="none", config=config)


def lines(name: str) -> list[str]:
    return Path("data", name).read_text().splitlines()


contexts = {
    session["history"]: session["messages"][0]["content"]
    for session in map(json.loads, lines("sessions.jsonl"))
}
samples = [
    Sample(input=f"{contexts[row['history']]}\n{row['question']}", target=row["answer"])
    for row in map(json.loads, lines("questions.jsonl")[:questions])
]
judge = model_graded_qa(
    template=Path("rubric.txt").read_text() + "\n{criterion}\n{answer}",
    instructions="YES or NO",
    grade_pattern="(YES|NO)",
    model=model("judge-yes"),
)
task = inspect_ai.Task(dataset=samples, solver=generate(), scorer=judge)
[log] = inspect_ai.eval(task, model=model("reader"), display="none")
if log.status != "success":
    sys.exit(str(log.error))
