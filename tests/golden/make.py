"""Writes the golden model of the present format version: `python -m tests.golden.make`.

Run it once for each new version. The folder of a version that has been released must never change.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from clickrank.models.persistence import FORMAT_VERSION
from tests.fixtures.taste_clicks import CLICKS_ONLY, ITEMS, taste_clicks
from tests.support import Project, click_log

FEATURES = {
    "categorical": ["user", "item", "shelf"],
    "numeric": ["price"],
    "binned": ["age"],
    "raw": ["is_evening"],
    "multi": {"tags": "|"},
    "text": ["title"],
    "vector": ["embedding"],
    "hashed": ["page"],
    "crosses": [["shelf", "tags"], ["price", "price"], ["shelf", "price"]],
    "history": ["item", ["user", "shelf"]],
    "word_pairs": True,
    "bins": 4,
    "hash_buckets": 16,
}
LOG = {
    "user": "user",
    "item": "item",
    "position": "slot",
    "derive": {"is_evening": "int(hour(time) >= 18)"},
    "join": [{"path": "items.csv", "on": "item"}],
}


def impressions(rows, days, seed, users):
    log, random = click_log(rows, days, seed, users=users), np.random.default_rng(seed)
    # Some users like the items that have the tag "a", and the others dislike them, which the factors have to learn.
    likes = log["tags"].str.contains("a") == (log["user"].str[1:].astype(int) % 2 == 0)
    return log.assign(
        click=np.where(random.random(rows) < 0.4, likes, log["click"]),
        price=log["price"].where(random.random(rows) > 0.05),
        age=random.integers(18, 80, rows),
        slot=random.integers(1, 4, rows),
        page=[f"/page/{number}" for number in random.integers(0, 50, rows)],
        embedding=list(random.normal(size=(rows, 3)).round(2)),
    )


def items():
    numbers, words = np.arange(1, 26), ["red", "quiet", "Café", "river", "night"]
    titles = [f"The {words[number % 5]} {words[number // 6]}" for number in numbers]
    return pd.DataFrame({"item": numbers, "shelf": numbers % 3, "title": titles})


def make():
    golden = Path(__file__).parent.resolve() / f"v{FORMAT_VERSION}"
    shutil.rmtree(golden, ignore_errors=True)
    golden.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        project = Project(Path(folder).resolve())
        project.write("items.csv", items())
        log = impressions(4000, 6, seed=0, users=40)
        project.train(log, log=LOG, features=FEATURES, model={"l2": 0.01, "factors": 3}, rank={"exposure": 0.5})
        # A day longer, and with some users that the model has not seen.
        rows = project.write("rows.parquet", impressions(70, 7, seed=1, users=45))
        project.apply("score", rows, "--keep", "user,item").to_csv(golden / "scores.csv", index=False)
        copy_model(project, golden)
        for name in ("items.csv", "rows.parquet"):
            shutil.copy(name, golden)
    make_clicks_only(golden / "clicks_only")


def make_clicks_only(golden):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve())
        project.train(taste_clicks(1500, users=100), log=CLICKS_ONLY, features={})
        copy_model(project, golden)
        top_lists(project.model).to_csv(golden / "lists.csv", index=False)


def copy_model(project, golden):
    description = shutil.copytree(project.current / "model", golden / "model") / "model.json"
    description.write_text(description.read_text().replace(f"{project.folder}/", ""))


def top_lists(model):
    """The last two users are new."""
    return model.top_k({"user": list(range(90, 102))}, {"item": list(range(ITEMS))}, k=5).to_pandas()


if __name__ == "__main__":
    make()
