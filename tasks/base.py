"""What all of dre's tasks have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

P = ParamSpec("P")
R = TypeVar("R")


def step(run_name: str | None = None) -> Callable[[Callable[P, R]], Task[P, R]]:
    """A task whose inputs are not hashed and whose result is not stored: both can be millions of the user's rows."""
    options: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False, "task_run_name": run_name}
    return task(**options)
