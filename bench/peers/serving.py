"""One call that scores a request's candidates: in ONNX Runtime, and with a loaded model."""

import os
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import clickrank
from bench.peers import Report

CANDIDATES, CALLS, REPEATS = 500, 1000, 100


def onnx_runtime(scratch: Path, log: Path, folder: Path) -> Report:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "exported" / "model.onnx", settings)
    rows = _candidates(log, [one.name for one in session.get_inputs()])
    feed = {one.name: _as_input(rows[one.name], one.type) for one in session.get_inputs()}
    return _timed(lambda: session.run(["probability"], feed)[0])


def predict_proba(scratch: Path, log: Path, folder: Path) -> Report:
    model = clickrank.load(folder / "runs")
    rows = _candidates(log, model.columns)
    return _timed(lambda: model.predict_proba(rows)[:, 1])


def _candidates(log: Path, columns: list[str]) -> pa.Table:
    return pq.read_table(max(log.rglob("*.parquet")), columns=columns).take(np.arange(CANDIDATES))


def _as_input(column: pa.ChunkedArray, kind: str) -> np.ndarray:
    if kind == "tensor(double)":
        return column.cast(pa.float64()).to_numpy()
    texts = pc.binary_join(column, ",") if pa.types.is_list(column.type) else column.cast(pa.string())
    return texts.fill_null("").to_numpy()


def _timed(call: Callable[[], np.ndarray]) -> Report:
    figures = {"mean probability": f"{call().mean():.9f}"}
    return Report(figures, seconds=CALLS * min(timeit.repeat(call, number=1, repeat=REPEATS)))
