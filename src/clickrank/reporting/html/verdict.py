"""The top of a report: what became of the run, and its main figures."""

from clickrank.reporting.baselines import losses
from clickrank.reporting.html.record import Record
from clickrank.reporting.wording import RANKERS, list_metric_names, number, percent, relative_to

_OBJECTIONS = {
    "worse_than_chance": "its test AUC is below chance",
    "worse_than_constant": "it is worse than always predicting the average",
    "worse_than_current": "it is worse than the current model",
    "worse_than_current_lists": "its lists are worse than the current model's",
    "worse_than_current_catalogue": "its catalogue lists are worse than the current model's",
    "backfill": "the current model has already seen its test rows",
}
LIST_FIGURES = {"catalogue": ("recall", "ndcg"), "ranking": ("mrr",)}


def status_of(record: Record) -> str:
    """Returns the run's status, or "forced" if it was published against the gate."""
    status = record.manifest["status"]
    return "forced" if status == "published" and _objections(record) else status


def verdict(record: Record) -> str:
    """A loss to an order that costs nothing comes first, unless the gate had something to say."""
    lost = [loss for lists in record.lists.values() for loss in losses(lists)]
    return " ".join([*lost, _outcome(record)] if status_of(record) == "published" else [_outcome(record), *lost])


def stopping_codes(record: Record) -> set[str]:
    """Returns the codes of the findings that stopped the run, or that would have without --force."""
    return {*_OBJECTIONS, *_failed_checks(record), "superseded"}


def _failed_checks(record: Record) -> list[str]:
    return [one["check"] for one in record.manifest.get("checks", []) if one.get("outcome") == "failed"]


def _objections(record: Record) -> str:
    return " and ".join(reason for code, reason in _OBJECTIONS.items() if code in record.codes)


def _outcome(record: Record) -> str:
    status = status_of(record)
    if status == "refused":
        failed = _failed_checks(record)
        why = f" It failed {'the check' if len(failed) == 1 else 'the checks'} {', '.join(failed)}." * bool(failed)
        return f"The log was refused, so no model was published.{why}"
    if status == "rejected":
        return f"This model was not published: {_objections(record) or 'the gate rejected it'}."
    if status == "forced":
        return f"This model was published by force, although {_objections(record)}."
    if status != "published":
        why = "another run became current while it trained" if "superseded" in record.codes else "its job was cut off"
        return f"This model was not published: {why}."
    if record.last:
        outcome = relative_to(1 - (record.last["normalized_entropy"] or 0), "that of always predicting the average")
        over = f" over {record.all_outputs}" if record.all_outputs else ""
        return f"This model was published. Its {record.last_part} log loss{over} is {outcome}."
    if not (lists := record.lists.get("catalogue")):
        why = "no test user had a click to find" if record.manifest["rows"].get("test") else "no rows were held out"
        return f"This model was published untested: {why}."
    ours, theirs = (percent(lists[ranker]["recall"]["value"]) for ranker in ("model", "popularity"))
    return f"This model was published. Its top {lists['k']} finds {ours} of a user's clicks, and popularity's {theirs}."


def headline_figures(record: Record) -> list[tuple[str, str, str]]:
    """Returns the name of each figure, its value, and what to compare it with."""
    figures = [*_of_lists(record), *_of_rows(record)]
    if rows := record.manifest.get("rows"):
        figures.append(("rows read", number(rows["read"]), f"{rows['quarantined']:,} quarantined"))
    if fit := record.manifest.get("fit"):
        if record.setting("model", "l1"):
            figures.append(("weights not zero", number(fit["nonzero"]), f"of {fit['features']:,}, by the L1 penalty"))
        else:
            figures.append(("weights", number(fit["features"]), f"{fit['passes']:,} passes, {fit['stop']}"))
    return figures


def _of_rows(record: Record) -> list[tuple[str, str, str]]:
    if not (metrics := record.last):
        return []
    part, over = record.last_part, f", {record.all_outputs}" if record.all_outputs else ""
    figures = [
        (f"{part} log loss{over}", number(metrics["log_loss"]), f"constant {number(metrics['constant']['log_loss'])}"),
        (f"{part} {'mean ' * bool(over)}AUC{over}", number(metrics["auc"]), "chance 0.5"),
    ]
    if rates := metrics.get("calibration"):
        figures.append(
            (f"{part} predicted rate", percent(rates["predicted"]), f"observed {percent(rates['observed'])}")
        )
    return figures


def _of_lists(record: Record) -> list[tuple[str, str, str]]:
    figures = []
    for kind, lists in record.lists.items():
        for key in LIST_FIGURES[kind][: 1 if record.last else None]:
            values = {name: f"{lists[ranker][key]['value']:.3f}" for ranker, name in RANKERS.items() if ranker in lists}
            name = f"{'catalogue' if kind == 'catalogue' else 'test'} {list_metric_names(lists['k'])[key]}"
            ours, others = values.pop("model"), ", ".join(map(" ".join, values.items()))
            figures.append((name + record.first_label, ours, others or f"{lists['lists']:,} lists"))
    return figures
