"""Recognizes a log in which every row is a click."""

from clickrank.cli.init.draft import Draft
from clickrank.cli.init.guess_features import find_roles
from clickrank.cli.init.guess_label import may_have_label
from clickrank.cli.init.sampled_column import Column
from clickrank.columns.names import ByName

_ROLES_OF_IMPRESSIONS = {"position", "propensity", "weight"}
_ACTION_NAMES = r"(action|event|activity|behaviou?r|interaction)(_?(type|name|kind))?|type|kind"
_IMPRESSION_NAMES = r"(.*_)?(impression|imp|shown|served)(_.*)?"
_MOST_ACTIONS = 50


def draft_clicks_only(draft: Draft, columns: ByName[Column], is_given: bool) -> bool:
    """Returns whether the log holds only clicks: it has users and items, and no sign of anything but a click."""
    roles = find_roles(columns.values())
    missing = [role for role in ("user", "item") if role not in roles]
    if is_given:
        draft.set("log", "clicks_only", True, "every row is a click")
        for role in missing:
            draft.need("log", role, f"{role}_id", f"No column is named like the {role}'s id. Name it in `log.{role}`.")
        return True
    has_actions = any(one.is_named(_ACTION_NAMES) and 1 < one.distinct <= _MOST_ACTIONS for one in columns.values())
    has_impressions = roles.keys() & _ROLES_OF_IMPRESSIONS or any(
        one.is_named(_IMPRESSION_NAMES) for one in columns.values()
    )
    if missing or has_actions or has_impressions or may_have_label(columns):
        return False
    draft.guess("log", "clicks_only", True, "no column is a label, so every row is taken for a click. Check this")
    return True
