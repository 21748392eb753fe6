"""Gowalla, from the log to every user's best 20 places. The peers fit once at each rank, and choose nothing."""

from collections.abc import Iterator

from bench.contest import Contest, Options
from bench.logs.held_out_clicks import gowalla
from bench.our_lists import train_and_rank
from bench.peers import peer

ALPHA, PENALTY, ITERATIONS = 40.0, 60.0, 15


def contests(options: Options) -> Iterator[Contest]:
    clicks = gowalla(options.data)
    contenders = [train_and_rank(clicks)]
    for rank in (64, 256, 512):
        settings = {"factors": rank, "alpha": ALPHA, "regularization": PENALTY, "iterations": ITERATIONS}
        contenders.append(peer(f"implicit ALS, rank {rank}", "recommenders:implicit_als", clicks=clicks, **settings))
    for rank in (64, 256):
        settings = {"rank": rank, "alpha": ALPHA, "regParam": 1.0, "maxIter": 10}
        contenders.append(peer(f"MLlib ALS, rank {rank}", "recommenders:mllib_als", clicks=clicks, **settings))
    yield Contest(clicks.name, contenders)
