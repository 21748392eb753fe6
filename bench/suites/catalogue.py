"""The best K of 100,000 items for each of 100,000 users, from a stored model to Parquet."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.contest import Contest, Options
from bench.logs.catalogue import Catalogue, catalogue
from bench.peers import peer

CASES = [  # name, the spread of the items' own effects, whether price is crossed too, K
    ("top 10", 1.0, False, 10),
    ("top 1,000", 1.0, False, 1000),
    ("top 10, weak item effects", 0.0, False, 10),
    ("top 10, weak item effects, and a cross with a number", 0.0, True, 10),
]


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        for name, item_spread, crosses_price, top in CASES:
            files = catalogue(options.data, seed, item_spread, crosses_price)
            config = _config(files, has_item_effects=bool(item_spread))
            command = ["rank", "--users", files.file("users"), "--items", files.file("items"), "--top", str(top)]
            training = ours.command(ours.NAME, ["train"], config)
            contenders = [
                replace(ours.command(ours.NAME, command, config, writes=True), set_up=training),
                peer("NumPy, matmul and argpartition", "top_k:numpy_top", catalogue=files, top=top),
            ]
            if name == CASES[0][0]:
                on_spark = ours.command(
                    f"{ours.NAME}, on Spark", command, config | {"model.engine": "spark"}, writes=True
                )
                contenders += [on_spark, peer("Spark SQL, 1% of the users", "top_k:sql_top", catalogue=files, top=top)]
            yield Contest(f"{name}, seed {seed}", contenders)


def _config(files: Catalogue, has_item_effects: bool) -> dict[str, object]:
    """Without item effects the model gets no item weights, which would otherwise be noise that a bound could use."""
    return {
        "output": files.models,
        "log": {"path": files.file("log"), "label": "label", "user": "user", "item": "item"},
        "split.by": "none",
        "features.categorical": ["user", *["item"] * has_item_effects],
        "features.multi": {"genres": "|"},
        "features.raw": ["price"],
        "features.crosses": [["user", "genres"], *[["user", "price"]] * files.crosses_price],
        "features.max_features": 3_000_000,
        "model.l2": 1e-6,
        "model.tolerance": 1e-3,
        "rank.exposure": 0,
    }
