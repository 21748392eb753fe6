"""The section that holds a run against the one that was current when it began."""

from typing import Any

from clickrank.reporting.baselines import STANDINGS
from clickrank.reporting.html.changes import changed_settings, moves
from clickrank.reporting.html.parts import Badge, Part, Section, Table
from clickrank.reporting.html.record import Output, Record
from clickrank.reporting.wording import list_metric_names, minute, number

_NAMED = 3
_BOTH = ["current", "this run"]
_LIST_GATES = {"lists": "logged lists", "catalogue": "catalogue lists"}


def change(record: Record) -> Section:
    parts: list[Part] = []
    note = "There was no current model to compare with."
    if before := _before(record):
        note = f"“Current” is run {before.manifest['run']}, which was current when this one began."
        if settings := changed_settings(before, record):
            layout: dict[str, Any] = {"is_wide": True, "text_columns": 3, "long_column": 0}
            parts.append(Table("Settings that changed", ["", *_BOTH], settings, **layout))
        else:
            note += " The config is the same."
        if record.manifest.get("fit"):
            parts.append(_figures(before, record))
        parts.append(_window(before, record))
    if gate := record.manifest.get("gate"):
        parts += _gate(gate, record.setting("rank", "k"))
    by_output = [_importances(one) for one in record.outputs]
    return Section("Change", parts, note, by_output)


def change_in_brief(record: Record) -> str:
    """Names the settings that changed and the figures that moved far, for the top of the page."""
    if not (before := _before(record)):
        return ""
    keys = [f"`{key}`" for key, *_ in changed_settings(before, record)]
    if len(keys) > _NAMED:
        keys[_NAMED:] = [f"and {len(keys) - _NAMED} more"]
    large = [f"{one.name} went from {one.before} to {one.after}" for one in moves(before, record) if one.is_large]
    config = f"the config differs in {', '.join(keys)}" if keys else "the config is the same"
    return f"Against the model that was current, {'; '.join([config, *large[:_NAMED]])}."


def _before(record: Record) -> Record | None:
    return Record(record.details["before"]) if "before" in record.details else None


def _figures(before: Record, record: Record) -> Table:
    lines = [
        [one.name, one.before, one.after, Badge(one.change, "moved") if one.is_large else one.change]
        for one in moves(before, record)
    ]
    note = "Each run was measured on its own held-out rows. The gate compares both on the same rows."
    title = "Threshold and metrics" if "threshold" in record.manifest else "Metrics"
    return Table(title, ["", *_BOTH, "change"], lines, note)


def _window(before: Record, record: Record) -> Table:
    def facts(run: Record) -> dict[str, str]:
        starts, rows = run.manifest.get("split", {}), run.manifest.get("rows", {})
        found = {"end" if part == "end" else f"{part} from": minute(start) for part, start in starts.items() if start}
        return found | {f"{part} rows": number(count) for part, count in rows.items() if part != "read"}

    old, new = facts(before), facts(record)
    lines = [[name, old.get(name), new.get(name)] for name in new | old]
    versions = (before.manifest["versions"], record.manifest["versions"])
    lines += [[name, versions[0].get(name), own] for name, own in versions[1].items() if own != versions[0].get(name)]
    return Table("Window and rows", ["", *_BOTH], lines, "The window and its counts are the same." * (old == new))


def _gate(gate: dict[str, Any], k: int) -> list[Table]:
    lines = [
        [name, _standing(entry), entry["log_loss"], f"{entry['difference']:+.5f} ± {entry['std_error']:.5f}"]
        for name, entry in gate.items()
        if name in ("constant", "current")
    ]
    note = "Both are scored on the test rows. A negative difference (± one standard error) favours this model."
    header = ["against", "this model is", "its test log loss", "difference"]
    tables = [Table("The gate", header, lines, note, text_columns=2)] if lines else []
    return tables + [_gate_on_lists(gate[key], name, k) for key, name in _LIST_GATES.items() if key in gate]


def _gate_on_lists(compared: dict[str, Any], kind: str, k: int) -> Table:
    lines = [
        [name, one["theirs"], one["theirs"] + one["difference"], f"{one['difference']:+.4f} ± {one['std_error']:.4f}"]
        for metric, name in list_metric_names(k).items()
        if (one := compared.get(metric))
    ]
    note = (
        f"This model's lists are {STANDINGS[compared['standing']]} the current model's. Both made the same "
        f"{compared['lists']:,} test lists, each as it would be served. A positive difference favours this model."
    )
    return Table(f"The gate, on {kind}", ["", *_BOTH, "difference"], lines, note)


def _standing(comparison: dict[str, Any]) -> Badge | str:
    if comparison["worse"]:
        return Badge("worse", "failed")
    return Badge("better", "passed") if comparison["difference"] < -2 * comparison["std_error"] else "about as good"


def _importances(output: Output) -> list[Part]:
    if "current_importance" not in output.details:
        return []
    before, after = (
        {one["feature"]: one["importance"] for one in output.details[key]}
        for key in ("current_importance", "importance")
    )
    names = sorted(before | after, key=lambda name: -abs(after.get(name, 0) - before.get(name, 0)))
    lines = [[name, before.get(name), after.get(name)] for name in names]
    return [Table("Importance, by largest change", ["feature", *_BOTH], lines, shown=8)]
