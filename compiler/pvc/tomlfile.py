"""TOML files that users type, checked by pydantic. Each error names its line and the way out."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from pvc.common.files import read_text
from pvc.errors import Refusal

Model = TypeVar("Model", bound=BaseModel)
Place = Sequence[str | int]
MOST_ERRORS = 10
_MOST_SEARCHED = 200_000  # characters that are parsed again to find the lines of errors


def plain_key(key: object) -> str:
    return str(key).lower().replace("-", "_")


def _words(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [word for part in get_args(annotation) for word in _words(part)]


class Table(BaseModel):
    """A table with fixed keys. Letter case, and `-` for `_`, matter in neither key nor keyword."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        table = {}
        for typed, value in given.items():
            key = plain_key(typed) if plain_key(typed) in cls.model_fields else typed
            if key in table:
                raise ValueError(f"`{key}` is set twice, in two spellings")
            table[key] = value
            if key in cls.model_fields and isinstance(value, str):
                words = {plain_key(w): w for w in _words(cls.model_fields[key].annotation)}
                table[key] = words.get(plain_key(value.strip()), value)
        return table


def from_file_folder(value: Any, info: ValidationInfo) -> Any:
    """A path in a file starts at that file's folder, and may have been typed on Windows."""
    if not isinstance(value, str) or not info.context:
        return value
    if not value.strip() or "\0" in value:
        raise ValueError(f"{value!r} is not a path")
    return info.context["folder"] / Path(value.replace("\\", "/")).expanduser()


FilePath = Annotated[Path, BeforeValidator(from_file_folder)]


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the likeliest meaning, or all the choices."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower()[:100], known, n=1):
        return f"did you mean `{known[close[0]]}`?"
    return "choose from " + ", ".join(known.values())


def line_of(text: str, place: Place) -> int | None:
    """The line on which a key, or the nearest table above it, stands in valid TOML."""
    import tomlkit
    from tomlkit.items import Table as Header

    marker = "pvc-looks-for-this-line"
    document = tomlkit.parse(text)
    parent: Any = None
    key: Any = None
    node: Any = document
    for step in place:
        if isinstance(node, Mapping):
            found = [typed for typed in node if plain_key(typed) == plain_key(step)]
        else:
            found = [step] if isinstance(node, list) and step in range(len(node)) else []
        if not found:
            break
        parent, key, node = node, found[0], node[found[0]]
    while isinstance(node, Mapping | list) and parent is not None and node:
        if isinstance(node, Header) and not node.is_super_table():
            break
        key = next(iter(node)) if isinstance(node, Mapping) else 0
        parent, node = node, node[key]
    if parent is None:
        return None
    if isinstance(node, Header):
        node.comment(marker)
    else:
        parent[key] = marker
    before, found_marker, _ = document.as_string().partition(marker)
    return before.count("\n") + 1 if found_marker else None


def _tables(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [table for part in get_args(annotation) for table in _tables(part)]


def _table_at(model: type[BaseModel], place: Place) -> type[BaseModel]:
    for step in place:
        if (field := model.model_fields.get(str(step))) and (inner := _tables(field.annotation)):
            model = inner[0]
    return model


def _unknown_key(model: type[BaseModel], place: Place) -> str:
    key, table = str(place[-1]), _table_at(model, place[:-1])
    if plain_key(key) in model.model_fields:
        return f"`{key}` belongs at the top of the file, above the first [table]"
    for name, field in model.model_fields.items():
        if any(plain_key(key) in inner.model_fields for inner in _tables(field.annotation)):
            return f"`{key}` belongs under [{name}]"
    return f"unknown key `{key}`; {nearest(key, table.model_fields)}"


def explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    """One of pydantic's findings in pvc's words, without its place."""
    place = error["loc"]
    if error["type"] == "extra_forbidden":
        return _unknown_key(model, place)
    if error["type"] == "missing":
        return "it is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "literal_error" and place[-1] == "format":
        return f"{error['input']!r} is not a format that this pvc reads; upgrade pvc"
    field = _table_at(model, place[:-1]).model_fields.get(str(place[-1])) if place else None
    if error["type"] == "literal_error" and field:
        choices = map(str, _words(field.annotation))
        return f"{error['input']!r} is unknown; {nearest(str(error['input']), choices)}"
    return f"{error['msg'].replace('Input should', 'it should')}, not {error['input']!r:.60}"


def parse_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """A file's text, and the values in it."""
    text = read_text(path, limit=1024 * 1024)
    try:
        return text, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = 'Text, sizes and times go in straight quotes, "like this".'
        if "\\" in text:
            hint += " Write a path with / or in 'single quotes'."
        number = re.search(r"at line ([0-9]+)", str(error))
        line = text.rstrip().split("\n")[int(number[1]) - 1 :][:1] if number else []
        shown = f" in {line[0][:80]!r}" if line else ""
        raise Refusal(f"{path}: this is not valid TOML: {error}{shown}. {hint}") from None
    except (RecursionError, ValueError):
        raise Refusal(f"{path}: a value is nested too deeply, or has too many digits") from None


def place_in(path: Path, text: str, place: Place) -> str:
    line = line_of(text, place) if len(text) <= _MOST_SEARCHED else None
    return f"{path}, line {line}" if line else str(path)


def validate_toml(path: Path, text: str, values: Mapping[str, Any], model: type[Model]) -> Model:
    try:
        return model.model_validate(values, context={"folder": path.parent})
    except ValidationError as invalid:
        lines = []
        shown = max(min(MOST_ERRORS, _MOST_SEARCHED // (len(text) + 1)), 1)
        for error in invalid.errors()[:shown]:
            keys = [str(step) for step in error["loc"]]
            subject = f"{'.'.join(keys)}: " if keys and error["type"] != "extra_forbidden" else ""
            lines.append(f"{place_in(path, text, error['loc'])}: {subject}{explain(error, model)}")
        raise Refusal("\n".join(lines)) from None


def load_toml(path: Path, model: type[Model]) -> Model:
    """Read a file into any pydantic model. Subclass `Table` to have unknown keys refused."""
    return validate_toml(path, *parse_toml(path), model)


def parse_flags(model: type[BaseModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that are not None, parsed as the model's keys of the same names."""
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        parsed = model.model_validate(given)
    except ValidationError as invalid:
        lines = [
            f"--{str(error['loc'][0]).replace('_', '-')}: {explain(error, model)}"
            for error in invalid.errors()
        ]
        raise Refusal("\n".join(lines)) from None
    return {key: getattr(parsed, key) for key in parsed.model_fields_set}
