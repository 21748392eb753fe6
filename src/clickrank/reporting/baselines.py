"""Words how the model's lists stand against the orders that cost nothing: the logged one, and popularity."""

from clickrank.messages.findings import Finding, Findings
from clickrank.messages.summaries import Record
from clickrank.reporting.wording import list_metric_names

STANDINGS = {"worse": "worse than", "tied": "about as good as", "better": "better than"}
_BASELINES = {"logged": "the logged order", "popularity": "popularity"}
_ADVICE = {
    ("logged", "top"): (
        'If the model is to re-rank these lists, set `rank.position = "logged"`, so that it starts from their order. '
        "If it is to replace their ranker, part of that order's lead is only that the top slots are seen more."
    ),
    ("logged", "logged"): (
        "Serving the lists unchanged would be better. Add features that differ within a list, such as "
        "`features.relative` and `[[features.events]]`."
    ),
}
_POPULARITY_ADVICE = (
    "Ordering the items by their recent clicks would be better. Add the item to `features.categorical` and to "
    "`features.history`, or shorten `split.train` if what is popular changes quickly."
)
_CATALOGUE_ADVICE = (
    "Giving every user the most clicked items of that window would be better. If you rank whole catalogues, leave "
    '`rank.exposure` at "auto", and train often enough for the newest clicks to count, with `model.refit = "all"`.'
)


def losses(ranking: Record | None) -> list[str]:
    return [_sentence(ranking or {}, baseline) for baseline in _lost_to(ranking)]


def ties_and_wins(ranking: Record) -> list[str]:
    return [_sentence(ranking, name) for name in ranking.get("against", {}) if name not in _lost_to(ranking)]


def note_losses(ranking: Record | None, position: str, findings: Findings) -> None:
    """Puts a finding for each loss before all others."""
    prefix, advice = ("catalogue_", _CATALOGUE_ADVICE) if _is_catalogue(ranking) else ("", _POPULARITY_ADVICE)
    findings[:0] = [
        Finding(f"{prefix}loses_to_{baseline}", f"{loss} {_ADVICE.get((baseline, position), advice)}")
        for baseline, loss in zip(_lost_to(ranking), losses(ranking), strict=True)
    ]


def list_figures(compared: Record, k: int) -> str:
    figures = compared[compared["metric"]]
    ours, theirs = figures["theirs"] + figures["difference"], figures["theirs"]
    return f"{list_metric_names(k)[compared['metric']]} {ours:.3f} against {theirs:.3f}"


def _is_catalogue(ranking: Record | None) -> bool:
    return "popularity_window" in (ranking or {})


def _lost_to(ranking: Record | None) -> list[str]:
    return [name for name, one in (ranking or {}).get("against", {}).items() if one["standing"] == "worse"]


def _sentence(ranking: Record, baseline: str) -> str:
    compared = ranking["against"][baseline]
    standing = STANDINGS[compared["standing"]]
    which, theirs = "lists", _BASELINES[baseline]
    if _is_catalogue(ranking):
        window = ranking["popularity_window"]
        which = "catalogue lists"
        theirs += " over the whole log" if window == "all" else f" over the last {window}"
    return f"The model's {which} are {standing} {theirs}: {list_figures(compared, ranking['k'])}."
