"""Two weeks of a film service's home page. Viewers click what suits their taste, and what is on top."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa

from clickrank.glm.losses import sigmoid

GENRES = ["Action", "Animation", "Comedy", "Documentary", "Drama", "Horror", "Romance", "Sci-Fi"]
_ADJECTIVES = [
    "Silent",
    "Last",
    "Crimson",
    "Hidden",
    "Electric",
    "Frozen",
    "Golden",
    "Restless",
    "Broken",
    "Midnight",
    "Paper",
    "Distant",
]
_NOUNS = ["Harbour", "Orchard", "Signal", "Kingdom", "Voyage", "Letter", "Carnival", "Summit", "Garden", "Engine"]
_USERS, _DAYS, _VISITS_PER_DAY, _SLOTS = 300, 14, 900, 5
_START = np.datetime64("2026-03-02T00:00:00", "us")


@dataclass(frozen=True)
class Service:
    users: pa.Table
    films: pa.Table
    impressions: pa.Table


def simulate(seed: int = 7) -> Service:
    random = np.random.default_rng(seed)
    titles = [f"The {adjective} {noun}" for adjective, noun in random.permutation([*product(_ADJECTIVES, _NOUNS)])]
    has_genre = random.random((len(titles), len(GENRES))).argsort(axis=1) < random.integers(1, 3, (len(titles), 1))
    quality, keenness = random.normal(0, 0.5, len(titles)), random.normal(0, 0.4, _USERS)
    tastes, on_phone = random.normal(0, 0.8, (_USERS, len(GENRES))), random.random(_USERS) < 0.5

    visits = _DAYS * _VISITS_PER_DAY
    seconds = np.sort(
        np.arange(visits) // _VISITS_PER_DAY * 86_400 + random.triangular(0, 75_000, 86_400, visits).astype(int)
    )
    # The old home page favoured a few promoted films, whatever their quality.
    shown = np.argsort(random.gumbel(size=(visits, len(titles))) + random.normal(0, 0.6, len(titles)))[
        :, : -_SLOTS - 1 : -1
    ]
    visit, position = np.divmod(np.arange(visits * _SLOTS), _SLOTS)
    user, film = random.integers(0, _USERS, visits)[visit], shown.ravel()
    logits = (
        -1.6
        + quality[film]
        + keenness[user]
        + (tastes[user] * has_genre[film]).sum(axis=1)
        - 0.3 * position
        - 0.3 * on_phone[user]
    )

    users = pa.table(
        {
            "user": [f"u{number + 1:03}" for number in range(_USERS)],
            "device": np.where(on_phone, "phone", "tv"),
        }
    )
    genres = ["|".join(np.compress(own, GENRES)) for own in has_genre]
    impressions = {
        "time": pa.array(_START + seconds[visit].astype("timedelta64[s]"), pa.timestamp("us", "UTC")),
        "visit": visit + 1,
        "user": users["user"].take(user),
        "device": users["device"].take(user),
        "film": film + 1,
        "position": position + 1,
        "click": (random.random(len(logits)) < sigmoid(logits)).astype(np.int32),
    }
    return Service(
        users,
        pa.table({"film": np.arange(len(titles)) + 1, "title": titles, "genres": genres}),
        pa.table(impressions),
    )
