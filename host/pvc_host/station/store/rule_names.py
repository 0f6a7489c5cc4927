"""The rules in force, kept for the page and so that no change to a class breaks one unseen."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pvc.errors import Refusal
from pvc_host.station.store.catalogue import class_ids_for_rules
from pvc_host.station.store.database import put, setting
from pvc_host.station.store.schema import settings

_SETTING, _SHOWN = "names in rules", "rules in force"


def register(link: sa.Connection, names_by_rule: Sequence[Sequence[str]]) -> list[str]:
    """Note the names in each rule that is now in force. Return those that no class has had."""
    put(link, settings, _SETTING, value=json.dumps(names_by_rule))
    used = {name for names in names_by_rule for name in names}
    return sorted(used - class_ids_for_rules(link).keys())


def show(link: sa.Connection, description: Mapping[str, Any]) -> None:
    put(link, settings, _SHOWN, value=json.dumps(description))


def shown(link: sa.Connection) -> Any:
    return json.loads(setting(link, _SHOWN) or "null")


def rules_naming(link: sa.Connection, class_id: int, name: str | None = None) -> set[int]:
    """The numbers of the rules that name a class: by this `name_key`, or else by any."""
    own = {key for key, owner in class_ids_for_rules(link).items() if owner == class_id}
    wanted = own if name is None else own & {name}
    names_by_rule = json.loads(setting(link, _SETTING) or "[]")
    return {number for number, names in enumerate(names_by_rule, 1) if wanted.intersection(names)}


def refuse_if_any(rules: set[int], problem: str) -> None:
    if rules:
        raise Refusal(
            f"rule {min(rules)} {problem}; change the rules file first, and let "
            "`pvc station serve` load it"
        )
