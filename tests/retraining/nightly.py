"""A log that arrives a day at a time in `date=` folders, and the nightly training on it."""

import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd

from tests.support import Project

_USERS, _ITEMS = 60, 30
_WEEKEND_VOLUME, _WEEKEND_LIFT = 0.55, 0.25


def day(number):
    """Day 1 is Sunday 2026-03-01."""
    return (date(2026, 2, 28) + timedelta(days=number)).isoformat()


def impressions(number, rows=2000, seed=0, drift=0.0):
    """Weekends are quieter, keener and more mobile. With `drift`, each item's appeal turns a little each day."""
    world, random = np.random.default_rng([seed, 0]), np.random.default_rng([seed, number])
    midnight = pd.Timestamp(day(number), tz="UTC")
    is_weekend = midnight.weekday() >= 5
    rows = round(rows * (_WEEKEND_VOLUME if is_weekend else 1) * random.uniform(0.92, 1.08))
    keenness = world.normal(0, 0.5, _USERS)
    appeal = np.array([np.cos(drift * number), np.sin(drift * number)]) @ world.normal(0, 1, (2, _ITEMS))
    user, item, price = random.integers(0, _USERS, rows), random.integers(0, _ITEMS, rows), random.gamma(4, 5, rows)
    logits = -0.6 + keenness[user] + appeal[item] - 0.03 * price + _WEEKEND_LIFT * is_weekend
    columns = {
        "time": midnight + pd.to_timedelta(np.sort(random.integers(0, 86_400, rows)), "s"),
        "user": [f"u{own}" for own in user],
        "item": [f"i{own}" for own in item],
        "device": np.where(random.random(rows) < (0.7 if is_weekend else 0.45), "phone", "desktop"),
        "price": price.round(2),
        "click": (random.random(rows) < 1 / (1 + np.exp(-logits))).astype(int),
    }
    return pd.DataFrame(columns)


class Nightly(Project):
    def configure(self, **tables):
        defaults = {"features": {"categorical": ["user", "item", "device"], "numeric": ["price"]}}
        return super().configure(**defaults | tables | {"log": {"path": "log"} | tables.get("log", {})})

    def deliver(self, number, rows=None, name="part-0"):
        return self.write(f"log/date={day(number)}/{name}.parquet", impressions(number) if rows is None else rows)

    def deliver_through(self, last, **options):
        for number in range(1, last + 1):
            self.deliver(number, impressions(number, **options))
        return self

    def lose(self, number):
        shutil.rmtree(self.folder / "log" / f"date={day(number)}")

    def night(self, number, *arguments, expect=0):
        """Trains on the night after a day."""
        return self.run("train", "--as-of", day(number + 1), *arguments, expect=expect)

    def check(self, number, *arguments, expect=0):
        return self.run("check", "--as-of", day(number + 1), *arguments, expect=expect)

    @property
    def run_ids(self):
        return [run["run"] for run in self.run("runs")["runs"]]
