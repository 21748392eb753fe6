"""Writes `model.onnx` and the tables that a server looks its inputs up in, and checks the graph in ONNX Runtime."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import clickrank
from clickrank.columns import cells
from clickrank.columns.names import ByName, Names
from clickrank.export.folder import GRAPH, SAMPLE, Draft
from clickrank.export.inputs import Inputs
from clickrank.export.lookups import history_rows, side_rows, side_title
from clickrank.export.onnx.graph import OPSETS
from clickrank.export.onnx.scores import OUTPUTS, score_graph
from clickrank.export.sample import take_sample
from clickrank.export.terms import Terms, not_exported
from clickrank.features.keyed import Multi
from clickrank.messages.summaries import ExportSummary
from clickrank.transforms.history.periods import history_columns
from clickrank.transforms.plan.transform_plan import JoinSide

_SEPARATORS = (",", "|", ";", "\x1f")


def export_onnx(terms: Terms, inputs: Inputs, draft: Draft) -> ExportSummary:
    _refuse_unsuited(terms)
    separators = {name: _separator(terms, one) for name, one in terms.columns.items() if isinstance(one, Multi)}
    described = {
        name: f"string, with {separators[name]!r} between items"
        if name in separators
        else "string"
        if keyed
        else "double"
        for name, keyed in terms.columns.items()
    }
    graph = score_graph(terms, separators)
    for value in graph.input:
        value.doc_string = described[value.name]
    opsets = [onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()]
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="clickrank", producer_version=clickrank.__version__
    )
    onnx.save(model, draft.folder / GRAPH)
    for step in inputs.plan.joins:
        _write_side_table(terms, separators, inputs, step, draft)
    for number, key in enumerate(inputs.model.preparation.history.keys):
        names = [*key, *history_columns(key)]
        parts = history_rows(inputs, number, False, draft.scratch)
        draft.add_table(f"history {' '.join(key)}", (part.rename_columns(names) for part in parts))

    sample = replace(take_sample(inputs), expressions=[])
    feed = pa.table({name: _as_input(terms, separators, name, sample.prepared[name]) for name in terms.columns})
    session = onnxruntime.InferenceSession(draft.folder / GRAPH, providers=["CPUExecutionProvider"])
    difference = sample.largest_difference(
        *session.run(OUTPUTS, {name: feed[name].to_numpy() for name in terms.columns})
    )
    pq.write_table(sample.with_scores(feed), draft.folder / SAMPLE)
    return {"inputs": described, "check": {"engine": "onnxruntime", "rows": len(feed), "difference": difference}}


def _refuse_unsuited(terms: Terms) -> None:
    if name := next((name for name in OUTPUTS if name in terms.columns), None):
        raise not_exported(f"the column {name!r} to ONNX, where an output has that name", "Rename it in `log.derive`.")
    size = sum(
        3 * term.weights.nbytes + term.keys[0].nbytes + (0 if term.vectors is None else term.vectors.nbytes)
        for term in terms.keyed
    )
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise not_exported(
            f"{size / 1e9:.1f} GB of weights and factors to ONNX, whose files hold 2 GB",
            "Lower `model.factors` or `features.max_features`.",
        )


def _separator(terms: Terms, factor: Multi) -> str:
    """The items of an array may hold a comma, and then need another separator."""
    keys = terms.known_keys(factor)
    choices = (factor.separator or ",", *_SEPARATORS)
    return next((one for one in choices if not pc.any(pc.match_substring(keys, one)).as_py()), choices[0])


def _as_input(terms: Terms, separators: Mapping[str, str], name: str, column: pa.ChunkedArray) -> pa.Array:
    factor = terms.columns[name]
    if not factor:
        return pa.array(cells.numbers(column))
    if not (isinstance(factor, Multi) and cells.is_list(column.type)):
        return cells.key_texts(column, terms.key_rules).fill_null("")
    offsets, items = cells.lists(column)
    texts = cells.key_texts(items, terms.key_rules).fill_null("")
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), texts), separators[name])


def _write_side_table(
    terms: Terms, separators: Mapping[str, str], inputs: Inputs, step: JoinSide, draft: Draft
) -> None:
    """A column that is an input of the graph is written as the graph takes it."""
    side, view = inputs.plan.sides[step.table], inputs.views[step.table]
    view = replace(view, inputs={name: kind for name, kind in view.inputs.items() if not Names(view.carried).has(name)})
    names = [*side.join.on, *view.carried, *view.inputs, *([view.time.name] if view.time else [])]
    of_graph = ByName(terms.columns)

    def readable(part: pa.Table) -> pa.Table:
        columns = part.columns
        for place, name in enumerate(view.carried, len(side.join.on)):
            if input_name := of_graph.resolve(name):
                columns[place] = _as_input(terms, separators, input_name, columns[place])
        return pa.table(columns, names)

    draft.add_table(side_title(side), map(readable, side_rows(inputs, side, view)))
