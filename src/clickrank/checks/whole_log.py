"""Checks on whole splits, which run even if the log has no times."""

from collections.abc import Sequence

from clickrank.checks.measurement import Check, Measurement
from clickrank.transforms.profile import Profile
from clickrank.transforms.rows.bad_rows import too_many_bad_rows
from clickrank.transforms.split.parts import Part


def bad_rows_check(profile: Profile, limit: float) -> Check:
    shares = []
    for part, reasons in sorted(profile.bad.items()):
        bad = sum(reason.count for reason in reasons.values())
        rows = bad + int(profile.good[part])
        message = too_many_bad_rows(reasons, f"{rows:,} {part.name.lower()} rows", limit)
        shares.append(Measurement(bad / rows, message))
    return Check("bad_rows", shares or [Measurement(0.0, "")], at_most=limit, can_be_accepted=False)


def labels_check(profile: Profile, labels: Sequence[str]) -> Check:
    def classes(count: int, label: str, which: str) -> Measurement:
        return Measurement(
            count,
            f"The label {label!r} has one class only: it is {which} in all {profile.good[Part.TRAIN]:,} training "
            "rows. A model needs both clicks and non-clicks. Check `log.label`. If the log holds only clicks, set "
            "`log.clicks_only = true` in its place.",
        )

    if not profile.good[Part.TRAIN]:
        counts = []
    elif profile.classes is not None:
        counts = [classes(len(profile.classes), labels[0], "the same")]
    else:
        rates = zip(labels, profile.rates([Part.TRAIN]), strict=True)
        counts = [classes(2 if 0 < rate < 1 else 1, label, "a click" if rate else "no click") for label, rate in rates]
    return Check("one_class", counts, at_least=2, can_be_accepted=False)


def filled_check(profile: Profile) -> Check:
    rows = int(profile.good[Part.TRAIN])
    said = f"is null in all {rows:,} training rows. Check how it is logged or joined, or leave it out."
    filled = [
        Measurement(rows - nulls, f"The column {name!r} {said}", column=name) for name, nulls in profile.nulls.items()
    ]
    return Check("empty_column", filled if rows else [], at_least=1)
