"""Settings as users give them: TOML files and KEY=VALUE pairs, merged and validated."""

import functools
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from ascnet.config.settings import Member, Settings
from ascnet.pipelines.corpora.tables import read_text
from ascnet.pipelines.support.errors import InputError, first_few, suggestion
from ascnet.tuning.spaces import SearchSettings

Layer = dict[str, Any]


def merged(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win, table by table."""
    result: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = result.get(key)
                value = merged(below if isinstance(below, dict) else {}, value)
            result[key] = value
    return result


def nested(dotted: Mapping[str, Any]) -> Layer:
    """{"training.epochs": 3} -> {"training": {"epochs": 3}}."""
    layers = (
        functools.reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value)
        for key, value in dotted.items()
    )
    return merged(*map(_in_small_letters, layers))


def flattened(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """What changed, in words; empty if nothing did."""
    before, after = dict(flattened(old)), dict(flattened(new))
    changes = [
        f"{key} was {before.get(key, 'not set')}, is now {after.get(key, 'not set')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    return first_few(changes, "; ", limit=5)


def read_toml(path: str | Path) -> Layer:
    try:
        return _in_small_letters(tomllib.loads(read_text(Path(path))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def to_toml(settings: Settings) -> str:
    return tomli_w.dumps(_without_empty_tables(settings.model_dump(mode="json", exclude_none=True)))


def _without_empty_tables(layer: Layer) -> Layer:
    inner = {k: _without_empty_tables(v) if isinstance(v, dict) else v for k, v in layer.items()}
    return {key: value for key, value in inner.items() if value != {}}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Values are read as TOML, or else as plain text."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as training.epochs=9, not {key!r}.")
        is_pattern = key.lower().endswith("_pattern")
        try:
            values[key] = text if is_pattern else tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def validated[Validated: BaseModel](
    kind: type[Validated], layer: Any, prefix: str = ""
) -> Validated:
    try:
        return kind.model_validate(layer)
    except ValidationError as error:
        problem = error.errors()[0]
        path = [str(part) for part in problem["loc"]]
        key = prefix + ".".join(path)
        if problem["type"] == "extra_forbidden":
            inner = next(flattened({key: problem["input"]}), (key, None))[0]
            raise InputError(
                f"Unknown setting {inner!r}. {_nearest(inner, kind, prefix)}"
            ) from None
        raise InputError(f"Setting {key} = {problem['input']!r}: {problem['msg']}.") from None


def _in_small_letters(value: Any, key: str = "") -> Any:
    """Keys, and values that are one of a few choices. Members' names and free text stay."""
    if isinstance(value, Mapping):
        names = [name if key == "members" or "." in name else name.lower() for name in value]
        if len(set(names)) < len(names):
            raise InputError(f"A setting is given twice, among {', '.join(value)}.")
        return {name: _in_small_letters(own, name) for name, own in zip(names, value.values())}
    if isinstance(value, list):
        return [_in_small_letters(item, key) for item in value]
    return value.lower() if isinstance(value, str) and key in _CHOICES else value


def _nearest(key: str, kind: type[BaseModel], prefix: str) -> str:
    known = [prefix + name for name in _annotations(kind)]
    if kind is Settings:
        known += _annotations(Member)
    same_name = [name for name in known if name.split(".")[-1] == key.split(".")[-1].lower()]
    return f"Did you mean {same_name[-1]!r}?" if same_name else suggestion(key.lower(), known)


def _annotations(kind: type[BaseModel]) -> dict[str, Any]:
    """Each setting's type, by its dotted key."""
    found: dict[str, Any] = {}
    for name, field in kind.model_fields.items():
        if isinstance(field.default, BaseModel):
            found |= dict(flattened(_annotations(type(field.default)), f"{name}."))
        else:
            found[name] = field.annotation
    return found


_CHOICES = {
    key.rpartition(".")[2]
    for kind in (Settings, Member, SearchSettings)
    for key, annotation in _annotations(kind).items()
    if "Literal[" in str(annotation)
}
