"""Finds which values of each cross make up which value of the features that it is a cross of."""

from collections import Counter
from functools import reduce

import numpy as np
import pyarrow as pa

from clickrank.features.encoder import Encoder
from clickrank.features.feature import KeyedFeature
from clickrank.features.tokens import factor_keys
from clickrank.numerics.arrays import combine
from clickrank.optim.problem import Nesting


def nesting_of(encoder: Encoder, coefficients: pa.Table) -> Nesting | None:
    """Returns None if no one-hot cross has a parent among the features."""
    sizes = np.diff(encoder.coefficient_offsets)
    factors = {
        number: feature.factors
        for number, feature in enumerate(encoder.features)
        if isinstance(feature, KeyedFeature) and feature.is_one_hot and sizes[number]
    }
    parents = {}
    for cross, own in factors.items():
        within = {number: set(theirs) for number, theirs in factors.items() if set(theirs) < set(own)}
        if nearest := [number for number in within if not any(within[number] < other for other in within.values())]:
            parents[cross] = sorted(nearest, key=lambda number: -sizes[number])
    if not parents:
        return None
    from scipy import sparse  # Only models with crosses pay for this import.

    crosses_of = Counter(largest for largest, *_ in parents.values())
    members, parent_indices, siblings = [], [], []
    for cross, numbers in parents.items():
        values = coefficients["value"].slice(encoder.coefficient_offsets[cross], sizes[cross]).combine_chunks()
        keys = dict(zip(factors[cross], factor_keys(values, len(factors[cross])), strict=True))
        for parent in numbers:
            codes = encoder.vocabularies[parent].codes(reduce(combine, (keys[factor] for factor in factors[parent])))
            known = np.flatnonzero(codes)
            cells = codes[known].astype(np.int32) - 1, (encoder.starts[cross] + 1 + known).astype(np.int32)
            members.append(sparse.csr_array((np.ones(len(known)), cells), (sizes[parent], encoder.width)))
            parent_indices.append(np.arange(encoder.starts[parent] + 1, encoder.starts[parent + 1]))
            siblings.append(np.full(sizes[parent], crosses_of[parent] * (parent == numbers[0])))
    stacked = sparse.vstack(members, "csr")
    used = np.flatnonzero(np.diff(stacked.indptr))
    return Nesting(stacked[used], np.concatenate(parent_indices)[used], np.concatenate(siblings)[used])
