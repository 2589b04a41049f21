"""Check the names that the user gave against the tables."""

from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from dre.errors import InputError
from dre.features.frames import as_frame, find_column, match_names, near_match, origin, require_column
from dre.roles import Kind, Roles

PARTS = {
    "label": "the label",
    "prediction": "the prediction",
    "key": "the key",
    "time": "the time column",
    "group": "the group",
    "source_weight": "the source's sampling weight",
    "target_weight": "the target's sampling weight",
}
_LISTS = ("features", "ignore", "model_only", "ratio_only")


def resolve_roles(source: pd.DataFrame, target: pd.DataFrame, roles: Roles) -> Roles:
    """The roles with each name as the source spells it. A name that no table has is refused."""

    def spelt(name: str, part: str) -> str:
        if part == "target_weight":
            return require_column(target, name, "the target")
        if found := find_column(source, name) or (part == "ignore" and find_column(target, name)):
            return found
        # The source's labels may be passed apart from it, while the target still holds its own.
        if part == "label" and find_column(target, name):
            return name
        return require_column(source, name, "the source")

    changes: dict[str, Any] = {part: spelt(name, part) for part in PARTS if (name := getattr(roles, part)) is not None}
    for part in _LISTS:
        names = getattr(roles, part)
        changes[part] = tuple(spelt(name, part) for name in ([names] if isinstance(names, str) else names))
    changes["kinds"] = {spelt(name, "kinds"): kind for name, kind in roles.kinds.items()}
    roles = replace(roles, **changes)

    for name, kind in roles.kinds.items():
        if kind not in get_args(Kind):
            raise InputError(f"The kind of {name!r} must be number, category or date, not {kind!r}.")
    if both := set(roles.model_only) & set(roles.ratio_only):
        raise InputError(f"Column {min(both)!r} is named both model-only and ratio-only. Choose one.")
    return roles


def non_features(source: pd.DataFrame, roles: Roles) -> dict[str, str]:
    """The source's columns that the roles keep from being features, each with its reason."""
    chosen = {*roles.features, *roles.model_only, *roles.ratio_only}
    reasons = {name: "not among the chosen features" for name in source if roles.features and name not in chosen}
    reasons |= dict.fromkeys(roles.ignore, "ignored, as asked")
    for part, reason in reversed(PARTS.items()):
        if name := find_column(source, getattr(roles, part)):
            reasons[name] = reason
    return reasons


def source_only_columns(source: Any, target: Any, roles: Roles) -> list[str]:
    """The would-be features that the target lacks."""
    source, target = as_frame(source), as_frame(target)
    reasons = non_features(source, resolve_roles(source, target, roles))
    shared = match_names(source.columns, target.columns)
    return [name for name in source if name not in shared and name not in reasons]


def ignore_source_only(source: Any, target: Any, roles: Roles) -> Roles:
    """The roles with the columns that only the source has ignored, for a caller that does not know the label."""
    source, target = as_frame(source), as_frame(target)
    alone, taken = source_only_columns(source, target, roles), set(match_names(source.columns, target.columns).values())
    for name in alone:
        # A feature under another spelling is no label, and its shift must not go unseen.
        if near_match(name, (other for other in target if other not in taken)):
            cure = "Give it one name in both. If it is the label, say so (--label), or else leave it out (--ignore)."
            raise absent_feature(name, target, "the target", list(source.columns), cure)
    return replace(roles, ignore=(*roles.ignore, *alone))


def absent_feature(name: str, rows: pd.DataFrame, side: str, known: list[str], cure: str) -> InputError:
    taken = set(match_names(known, rows.columns).values())
    offer = near_match(name, (other for other in rows if other not in taken))
    return InputError(f"There is no column {name!r} in {origin(rows, side)}.{offer} {cure}")
