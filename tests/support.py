"""Small logs with a known model, and a project folder to run commands in."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

import clickrank
from clickrank.cli import main

ROOT = Path(__file__).parents[1]
CONFIG = {
    "output": "out",
    "log": {"path": "log.parquet", "time": "time", "label": "click"},
    "features": {"categorical": ["user", "item"], "numeric": ["price"]},
}


def click_log(rows=6000, days=6, seed=0, users=40, items=25):
    """time, user, item, price, tags and click, from 2026-03-01. The users' and items' effects hold for any seed."""
    world, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    keenness, quality = world.normal(0, 0.6, users), world.normal(0, 0.8, items)
    tags = np.array(["|".join(world.choice(list("abcde"), world.integers(1, 4), replace=False)) for _ in range(items)])
    user, item, price = (
        random.integers(0, users, rows),
        random.integers(0, items, rows),
        random.gamma(4, 5, rows).round(2),
    )
    logits = -0.2 + keenness[user] + quality[item] - 0.04 * price
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2026-03-01", tz="UTC")
            + pd.to_timedelta(np.arange(rows) * days * 86_400 // rows, "s"),
            "user": [f"u{number}" for number in user],
            "item": item + 1,
            "price": price,
            "tags": tags[item],
            "click": (random.random(rows) < 1 / (1 + np.exp(-logits))).astype(int),
        }
    )


@dataclass
class Result:
    exit_code: int
    summary: dict
    stderr: str

    def __getitem__(self, name):
        return self.summary[name]

    @property
    def findings(self):
        return {finding["code"]: finding["message"] for finding in self.summary["findings"]}


def run_command(*arguments, expect=0):
    """Runs the command line in this process, with --json. `expect=None` accepts any exit status."""
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert expect in (None, result.exit_code), result.stderr
    assert result.exit_code == 1 or "Traceback" not in result.stderr
    return Result(result.exit_code, json.loads(result.stdout or "{}"), result.stderr)


def toml_value(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml_value(own)}" for key, own in value.items() if own is not None)
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


class Project:
    def __init__(self, folder):
        self.folder, self.config, self.output = folder, folder / "clicks.toml", folder / "out"

    def write(self, name, content):
        """A DataFrame as Parquet or CSV, as the name says; an Arrow table as Parquet; text and bytes as they are."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif isinstance(content, pa.Table):
            pq.write_table(content, path)
        elif name.endswith(".parquet"):
            content.to_parquet(path, index=False)
        else:
            content.to_csv(path, index=False)
        return path

    def configure(self, **tables):
        """Writes `CONFIG` with changes: `log` is merged (None drops a key), and any other table replaces its own."""
        settings = CONFIG | tables | {"log": CONFIG["log"] | tables.get("log", {})}
        self.write(self.config.name, "".join(f"{name} = {toml_value(value)}\n" for name, value in settings.items()))
        return self

    def run(self, command, *arguments, expect=0):
        return run_command(command, "-c", self.config, *arguments, expect=expect)

    def train(self, log=None, /, *arguments, expect=0, **tables):
        """Writes `log.parquet` if a log is given, and the config if there is none or tables are given."""
        if log is not None:
            self.write("log.parquet", log)
        if tables or not self.config.exists():
            self.configure(**tables)
        return self.run("train", *arguments, expect=expect)

    def apply(self, command, rows, *arguments):
        """The output of `score`, `rank` or `explain` on a DataFrame or a path."""
        path = rows if isinstance(rows, Path) else self.write("input.parquet", rows)
        self.run(command, "--input", path, "--output", self.folder / "written", *arguments)
        return pd.read_parquet(self.folder / "written")

    @property
    def model(self):
        return clickrank.load(self.output)

    @property
    def current(self):
        return self.output / "runs" / json.loads((self.output / "current.json").read_text())["run"]

    @property
    def weights(self):
        return pd.read_parquet(self.current / "model" / "weights.parquet")
