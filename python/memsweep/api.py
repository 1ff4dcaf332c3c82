"""`run`, `plan`, `load` and `compare`. Each keyword is the command line's flag of that name."""

import inspect
import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import metrics, notebook
from .binary import BadInput, Error, as_list, call, flags
from .system import System

if TYPE_CHECKING:
    import pandas

__all__ = ["BadInput", "Error", "Result", "compare", "load", "plan", "run"]

Row = dict[str, Any]
StrPath = str | os.PathLike[str]
SystemName = StrPath | type[System]

# The flags that say where sweeps are kept.
_TARGET = ("store", "coordinator", "token", "tls_ca")


class Result:
    """One revision of a sweep."""

    def __init__(self, report: Row, target: Mapping[str, Any]) -> None:
        self.report = report
        """All of the JSON report."""
        self.name = f"{report['sweep']}@{report['revision']}"
        self.complete: bool = report["complete"]
        """False if any question is unscored. `report["unscored"]` then says why."""
        self.scores: list[Row] = report["scores"]
        self.cost: Row = report["cost"]
        self._target = {key: target.get(key) for key in _TARGET}
        self._folder = Path.cwd()
        self._added: set[str] = set()

    @cached_property
    def questions(self) -> list[Row]:
        """The rows of `export --full`, which are read on first use."""
        with call(["export", "--full", *self._arguments()], self._folder) as lines:
            return [json.loads(line) for line in lines]

    def add_metric(self, metric: metrics.Metric, name: str | None = None) -> list[Row]:
        """Scores each answered row of `questions` by a function. Gives its rows of `scores`."""
        name = name or str(getattr(metric, "__name__", "metric"))
        if any(name in row["metrics"] for row in self.questions) and name not in self._added:
            raise BadInput(f"the benchmark has a metric `{name}`; give yours another name")
        rows = list(filter(metrics.has_result, self.questions))
        values = [metrics.value_of(metric, name, row) for row in rows]
        for row, value in zip(rows, values, strict=True):
            row["metrics"].pop(name, None)
            row["metrics"].update({} if value is None else {name: value})
        self._added.add(name)
        pooled = metrics.pool(self.questions, name)
        self.scores = [score for score in self.scores if score["metric"] != name] + pooled
        return pooled

    def to_pandas(
        self, table: Literal["questions", "scores", "cost"] = "questions"
    ) -> "pandas.DataFrame":
        """Each metric and option has a column of its own. `cost` is the report's `breakdown`."""
        if table not in ("questions", "scores", "cost"):
            raise BadInput(f"there is no table `{table}`; choose from questions, scores and cost")
        import pandas

        rows = self.report["breakdown"] if table == "cost" else getattr(self, table)
        return pandas.json_normalize(rows, max_level=1)

    def render(self, format: Literal["text", "md", "csv", "html", "latex"] = "text") -> str:
        with call(["report", f"--format={format}", *self._arguments()], self._folder) as text:
            return text.read()

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<memsweep.Result {self.name}{'' if self.complete else ', incomplete'}>"

    def _repr_html_(self) -> str:
        return notebook.frame(self.render("html"))

    def _place(self) -> str | Path:
        store = self._target["store"] or os.environ.get("MEMSWEEP_STORE") or ".memsweep"
        return self._target["coordinator"] or (self._folder / store).resolve()

    def _arguments(self) -> list[str]:
        return [*flags(self._target), "--", self.name]


def run(
    sweep: StrPath | None = None,
    *,
    system: SystemName | Iterable[SystemName] | None = None,
    options: Mapping[str, Any] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    **settings: Any,
) -> Result:
    """Runs a sweep file, or the sweep that the keywords make, or with neither the sample.

    An interrupt waits for the calls in flight, and the same call later resumes the sweep.
    """
    if settings.get("detach"):
        raise BadInput("`run` waits for its result, and cannot detach")
    chosen = {**_sweep_settings(system, options, grid, settings), "format": "json"}
    return Result(_json("run", chosen, sweep), settings)


def plan(
    sweep: StrPath | None = None,
    *,
    system: SystemName | Iterable[SystemName] | None = None,
    options: Mapping[str, Any] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    **settings: Any,
) -> Row:
    """What `run` would take in `jobs`, `calls`, tokens, `usd` and `seconds`. It calls nothing."""
    return _json("plan", {**_sweep_settings(system, options, grid, settings), "json": True}, sweep)


def load(name: str, **settings: Any) -> Result:
    """A stored sweep, as `NAME` or `NAME@REVISION`."""
    return Result(_json("report", {**settings, "format": "json"}, name), settings)


def compare(a: Result | str, b: Result | str, **settings: Any) -> Row:
    """How `b` differs from `a`. Each is a result, or `NAME[@REVISION][:SYSTEM]`."""
    results = [side for side in (a, b) if isinstance(side, Result)]
    if len({result._place() for result in results}) > 1:
        raise BadInput("the two results are in different stores; run both with the same `store`")
    target, folder = (results[0]._target, results[0]._folder) if results else ({}, None)
    names = [side.name if isinstance(side, Result) else side for side in (a, b)]
    # The result's `regressed` tells what the gate's exit code would.
    chosen = {**target, **settings, "format": "json", "fail_on_regression": None}
    return _json("compare", chosen, *names, folder=folder)


def _json(
    command: str, settings: Mapping[str, Any], *names: StrPath | None, folder: Path | None = None
) -> Row:
    given = [os.fspath(name) for name in names if name is not None]
    with call([command, *flags(settings), "--", *given], folder) as output:
        text = output.read()
    if not text:
        raise Error("memsweep was stopped before it had a result")
    document: Row = json.loads(text)
    return document


def _sweep_settings(
    system: SystemName | Iterable[SystemName] | None,
    options: Mapping[str, Any] | None,
    grid: Mapping[str, Iterable[Any]] | None,
    others: Mapping[str, Any],
) -> Row:
    if "option" in others:
        raise BadInput("give options as a dict, in `options`")
    return {
        **others,
        "system": None if system is None else [_system_name(one) for one in as_list(system)],
        "option": {key: _to_json(key, value) for key, value in (options or {}).items()},
        "grid": {key: _to_json(key, as_list(values)) for key, values in (grid or {}).items()},
    }


def _to_json(key: str, value: Any) -> str:
    def plain(other: Any) -> Any:
        # NumPy's numbers and arrays have `tolist`.
        return other.tolist() if hasattr(other, "tolist") else os.fspath(other)

    try:
        return json.dumps(value, allow_nan=False, default=plain)
    except (TypeError, ValueError):
        raise BadInput(f"the option `{key}` is no JSON: {value!r}") from None


def _system_name(system: SystemName) -> str:
    if isinstance(system, (str, os.PathLike)):
        return os.fspath(system)
    if not isinstance(system, type):
        raise BadInput(f"a system is a name, a file or a class, and not {system!r}")
    # Importing the caller's own script would run the sweep again, in the system's process.
    if system.__module__ == "__main__":
        raise BadInput(
            f"`{system.__name__}` runs in a process of its own, so it needs a file of its own\n\n"
            "hint: in a notebook, begin its cell with %%writefile mine.py and pass system='mine.py'"
        )
    is_in_package = "." in system.__module__
    module = system.__module__ if is_in_package else os.path.relpath(inspect.getfile(system))
    return f"{module}:{system.__name__}"
