"""Recall of lists from clicks-only logs: at 10 on Globo, and at 20 elsewhere. EASE is tuned on the test clicks."""

from collections.abc import Iterator

from bench.contest import Contest, Options
from bench.logs.held_out_clicks import dense_ratings, globo, gowalla
from bench.our_lists import train_and_rank
from bench.peers import peer

GLOBO_DAYS = range(5, 11)


def contests(options: Options) -> Iterator[Contest]:
    dense = [dense_ratings(options.data, least, seed) for seed in options.seeds for least in (0, 4)]
    for clicks in [*dense, gowalla(options.data), *(globo(options.data, day) for day in GLOBO_DAYS)]:
        name, window = ("popularity in the last hour", "1h") if clicks.is_timed else ("popularity", None)
        peers = [peer(name, "recommenders:popularity", clicks=clicks, window=window)]
        if clicks in dense:  # On Gowalla it would invert a matrix of 7 GB for each penalty.
            peers.append(peer("EASE", "recommenders:ease", clicks=clicks))
        yield Contest(clicks.name, [train_and_rank(clicks), *peers])
