"""What a model's outputs can mean. Each folder here is one task, and nothing else lists them."""

import pkgutil
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pvc.tasks.task import Task

KINDS = tuple(sorted(found.name for found in pkgutil.iter_modules(__path__) if found.ispkg))


def task_class(kind: str) -> "type[Task]":
    if kind not in KINDS:
        raise ValueError(f"there is no task {kind!r}; the tasks are {', '.join(KINDS)}")
    found: type[Task] = import_module(f"{__name__}.{kind}").TASK
    return found


def task_from(table: Mapping[str, Any]) -> "Task":
    """From its JSON. Files of pvc 0.1 hold every task's keys, so the others' are passed over."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

    kind = task_class(table.get("kind", ""))
    return kind(**{key.name: frozen(table[key.name]) for key in fields(kind) if key.name in table})
