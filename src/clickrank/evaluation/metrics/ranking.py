"""The quality of each of many ranked lists."""

import numpy as np

from clickrank.numerics.arrays import Array, offsets_of


def list_metrics(lists: Array, scores: Array, clicked: Array, tie_order: Array, k: int) -> dict[str, Array]:
    """Measures each list that has a click and a non-click, because every order of any other list is as good.

    `lists` has each row's list number, from 0. AUC gives a tie half the credit; the others order it by `tie_order`.
    """
    sizes, clicks = np.bincount(lists), np.bincount(lists, clicked)
    mixed = (clicks > 0) & (clicks < sizes)
    rows = np.flatnonzero(mixed[lists])
    order = rows[np.lexsort((tie_order[rows], -scores[rows], lists[rows]))]
    lists, scores, clicked = (np.cumsum(mixed) - 1)[lists[order]], scores[order], clicked[order].astype(float)
    sizes, found = sizes[mixed], clicks[mixed]
    ranks = np.arange(1, len(lists) + 1) - offsets_of(sizes)[lists]
    clicks_so_far = np.cumsum(clicked) - (np.cumsum(found) - found)[lists]
    ties = np.cumsum((ranks == 1) | (np.diff(scores, prepend=np.inf) != 0)) - 1
    mean_ranks = (np.bincount(ties, ranks) / np.bincount(ties))[ties]

    def over_clicks(values: Array) -> Array:
        return np.bincount(lists, clicked * values, len(sizes))

    return {
        "auc": 1 - (over_clicks(mean_ranks) - found * (found + 1) / 2) / (found * (sizes - found)),
        "ndcg": over_clicks((ranks <= k) / np.log2(ranks + 1)) / _best_gains(found, k),
        "map": over_clicks(clicks_so_far / ranks) / found,
        "mrr": over_clicks((clicks_so_far == 1) / ranks),
        "recall": over_clicks(ranks <= k) / found,
    }


def click_metrics(users: Array, places: Array, k: int) -> dict[str, Array]:
    """Measures the first `k` places of each user's list, given the user and the place of each item that was clicked.

    Users are numbered from 0, and places from 1. An item that is not on the list has the place infinity.
    """
    clicks, is_hit = np.bincount(users), places <= k
    reciprocal_ranks = np.zeros(len(clicks))
    np.maximum.at(reciprocal_ranks, users, is_hit / places)
    return {
        "recall": np.bincount(users, is_hit) / clicks,
        "ndcg": np.bincount(users, is_hit / np.log2(places + 1)) / _best_gains(clicks, k),
        "mrr": reciprocal_ranks,
    }


def _best_gains(clicks: Array, k: int) -> Array:
    hits = np.minimum(clicks, k).astype(int)
    return np.cumsum(1 / np.log2(np.arange(hits.max(initial=0)) + 2))[hits - 1]
