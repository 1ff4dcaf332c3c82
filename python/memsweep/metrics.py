"""A metric that is a Python function of a question's row."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any, SupportsFloat

from .binary import BadInput

Row = dict[str, Any]
Metric = Callable[[Row], SupportsFloat | None]

_GROUP = ("benchmark", "horizon", "system", "setting", "answer_model")
# Rows with these reasons were never meant to have an answer.
_NOT_ASKED = ("not_applicable", "not_needed")


def value_of(metric: Metric, name: str, row: Row) -> float | None:
    """None where the function says that it does not apply."""
    value = metric(row)
    if value is None:
        return None
    if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
        question = f"question {row['question_id']} of {row['history']}"
        raise BadInput(f"`{name}` gave {value!r} for {question}, and must give 0 to 1 or None")
    return float(value)


def has_result(row: Row) -> bool:
    """Whether it has an answer, or in a sweep that stops after search, a context."""
    return row["answer"] is not None if row["answer_model"] else row["reason"] == "not_judged"


def pool(rows: Iterable[Row], name: str) -> list[Row]:
    """A score for each system, as in a report. A question counts once, however often repeated."""
    groups: dict[tuple[Any, ...], dict[tuple[str, str], list[Row]]] = defaultdict(dict)
    for row in rows:
        if row["reason"] not in _NOT_ASKED:
            questions = groups[tuple(row[key] for key in _GROUP)]
            questions.setdefault((row["history"], row["question_id"]), []).append(row)
    return [
        {**dict(zip(_GROUP, group, strict=True)), **_figure(list(questions.values()), name)}
        for group, questions in groups.items()
    ]


def _figure(questions: list[list[Row]], name: str) -> Row:
    whole = [repeats for repeats in questions if all(map(has_result, repeats))]
    values = [[row["metrics"][name] for row in rows if name in row["metrics"]] for rows in whole]
    means = [fmean(own) for own in values if own]
    unscored = len(questions) - len(whole)
    total = len(means) + unscored
    return {
        "slice": "all",
        "metric": name,
        "value": 100 * fmean(means) if means else None,
        "bounds": [100 * (sum(means) + won) / total for won in (0, unscored)] if total else None,
        "n": len(means),
        "unscored": unscored,
    }
