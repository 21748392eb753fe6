"""The feature through which the signals of a clicks-only log enter the logit. Its weight is always 1."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from clickrank.config.schema import CLICK_SIGNALS
from clickrank.features.encoder import COEFFICIENTS, Encoder
from clickrank.features.feature import DenseFeature
from clickrank.features.numeric import Product, Scaled
from clickrank.models.model import Model, Training
from clickrank.models.scorer import Scorer
from clickrank.transforms.preparation import Preparation

SIGNALS_FEATURE = DenseFeature(CLICK_SIGNALS, Scaled(Product((CLICK_SIGNALS,)), False, mean=(0.0,), deviation=(1.0,)))
_OUTPUTS = ("click",)


def signals_alone(preparation: Preparation, clicks: int) -> Model:
    coefficients = pa.Table.from_pylist([{"feature": 0, "key": 0, "count": clicks}], COEFFICIENTS)
    encoder = Encoder([SIGNALS_FEATURE], coefficients, max(clicks, 1), preparation.key_rules)
    scorer = Scorer(encoder, np.zeros((1, encoder.width)), "binary", _OUTPUTS, (0.5,), (0.5,))
    return with_signals_added(Model(scorer, coefficients, preparation, Training(l2=(0.0,))), preparation)


def with_signals_added(model: Model, preparation: Preparation) -> Model:
    """The model was fitted with the signals' column at 0, to what the signals miss."""
    scorer, weights = model.scorer, model.scorer.weights.copy()
    weights[0, scorer.encoder.starts[[feature.name for feature in scorer.features].index(CLICK_SIGNALS)]] = 1
    scorer = replace(scorer, weights=weights, outputs=_OUTPUTS, has_probabilities=False)
    return replace(model, scorer=scorer, preparation=preparation)
