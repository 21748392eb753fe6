"""clickrank as a contender that goes from a clicks-only log to lists, with `train` and `rank` and default settings."""

from pathlib import Path

import pandas as pd

from bench import ours
from bench.contest import Contender, Measurement, Options
from bench.logs.held_out_clicks import HeldOutClicks


def train_and_rank(clicks: HeldOutClicks) -> Contender:
    log = {"path": clicks.file("log"), "clicks_only": True, "user": "user", "item": "item"}
    config = {"log": log | ({"time": "time"} if clicks.is_timed else {})}
    files = ["--users", clicks.file("users"), "--items", clicks.file("items"), "--exclude", clicks.file("log")]

    def run(scratch: Path, options: Options) -> Measurement:
        rank = ["rank", *files, "--top", str(clicks.top), "--output", scratch / "lists"]
        commands = [ours.run_command(words, config, scratch, options) for words in (["train"], rank)]
        whole, start = sum(one.seconds for one in commands), sum(one.json()["seconds"]["start"] for one in commands)
        figures = {"recall": clicks.recall(pd.read_parquet(scratch / "lists"))}
        return Measurement(whole - start, whole, max(one.peak_bytes for one in commands), start, figures)

    return Contender(ours.NAME, run, is_peer=False)
