"""Every config key. The docstrings are the reference page's text."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from clickrank.columns import durations
from clickrank.config.uris import absolute

MAX_CROSS_COLUMNS = 5
CLICKED = "clicked"
"""The label column that `[log.clicks]` adds."""
CLICK_SIGNALS = "click_signals"
"""The column that holds what the signals of a clicks-only log say about a user and an item."""
FRAME_PATH = "dataframe://log"
"""What a run records as `log.path` when its log was a frame."""
SOURCE_ROW = "source_row"
"""The request column that `[log.explode]` adds, unless `log.request` names another."""


def _resolve(path: str, info: ValidationInfo) -> str:
    return absolute(path, (info.context or {}).get("base", ""))


def _checked_length(text: str) -> str:
    durations.length(text)
    return text


def _checked_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, OSError, ValueError):
        raise ValueError(f'{name!r} is not a time zone such as "UTC" or "Europe/Paris"') from None


def _checked_time_format(text: str) -> str:
    letters = set(re.sub(r"'[^']*'|[^A-Za-z%]", "", text))
    if not re.fullmatch("epoch_(seconds|millis|micros|nanos)", text) and letters - set("GyDMLdahKkHmsSVzOXxZ"):
        raise ValueError(f'{text!r} is not "epoch_seconds", "epoch_millis" or a Spark pattern like "yyyy-MM-dd HH:mm"')
    return text


def _checked_boundary(value: Any) -> str | float:
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float) and 0 <= value < 1:
        return float(value)
    try:
        if not durations.is_length(value):
            durations.instant(value, "UTC")
    except (TypeError, ValueError):
        raise ValueError(f'{value!r} is not a length ("1d"), a share (0.1) or a time ("2026-03-01")') from None
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _paired_with_themselves(value: Any) -> Any:
    return value if isinstance(value, dict) else {str(name): name for name in _listed(value)}


def _dates_as_text(values: Any) -> list[Any]:
    return [value.isoformat() if isinstance(value, date) else value for value in _listed(values)]


Path = Annotated[str, Field(min_length=1), AfterValidator(_resolve)]
Paths = Annotated[list[Path], BeforeValidator(_listed), Field(min_length=1)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_listed)]
NamePairs = Annotated[dict[Name, Name], BeforeValidator(_paired_with_themselves), Field(min_length=1)]
Length = Annotated[str, AfterValidator(_checked_length)]
Boundary = Annotated[str | float, BeforeValidator(_checked_boundary)]
Regularization = Annotated[float, Field(ge=0, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def section_in(annotation: Any) -> type[Section] | None:
    """Returns the table that a key holds, whether it holds one, an optional one or a list of them."""
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


class Files(Section):
    path: Paths | None = None
    """The data: a file, a folder, a glob, a Delta or Iceberg table's folder, or a list of these."""
    table: str | None = None
    """A table in Spark's catalog, to read in place of `path`."""
    format: Literal["parquet", "csv", "json", "orc", "avro"] | None = None
    """By default, each file's name decides its format. `json` means JSON Lines."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between the cells of a CSV file. By default it is detected."""
    columns: Names | None = None
    """The column names, for CSV files without a header."""
    quoted: bool | None = None
    """Whether `"` encloses cells. By default it does, except in a tab-separated file that misuses it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file. By default it is detected."""
    encoding: str | None = None
    """The encoding of text files that are not UTF-8 or UTF-16, such as `"cp1252"`."""
    time_format: Annotated[str, AfterValidator(_checked_time_format)] | None = None
    """A Spark pattern, `epoch_seconds`, `epoch_millis`, `epoch_micros` or `epoch_nanos`. By default it is detected."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError("give either `path` or `table`")
        return self


class Join(Files):
    on: Annotated[Names, Field(min_length=1)]
    """The key column, or columns, that the log and this table share. A repeated key is refused."""
    time: str | None = None
    """If the table has several versions of a key, the column that says when each version begins."""


class Explode(Section):
    columns: NamePairs
    """Each new column with the list that it is taken from: `{ item = "impressions" }`. The lists run in parallel."""
    separator: Name | None = None
    """The text between the items of a list. Arrays need none."""
    position: Name | None = None
    """A new column that numbers the items 1, 2, and so on. It is the default of `log.position`."""

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [name.lower() for name in [*self.columns, self.position] if name]
        if len(set(names)) < len(names):
            raise ValueError("the new columns and `position` need different names")
        return self


class Clicks(Files):
    on: NamePairs
    """The columns that a click shares with its impression. If their names differ, write `{ item = "clicked_item" }`."""
    time: Name
    """The column that says when each click happened."""
    window: Length = "30m"
    """How long after an impression a click still counts for it."""


class Events(Files):
    on: NamePairs
    """Each column of the row with the event's column that must equal it: `{ user = "user", item = "reference" }`."""
    time: Name
    """The column that says when each event happened."""
    by: Name | None = None
    """The column with the kind of event. The 16 most frequent kinds then get features of their own."""
    lag: Length = "0s"
    """How stale the events are when you score. A row sees only the events before its own time less this."""


class Log(Files):
    label: Names = []
    """The click column, or a Spark SQL expression such as `rating >= 4`. A multilabel model takes a list.
    It is required, unless the clicks come from `[log.clicks]`, or every row is one."""
    clicks_only: Annotated[bool, Field(strict=True)] = False
    """Whether every row is a click. Such a log needs `user` and `item`, and no `label` or features."""
    where: Name | None = None
    """A Spark SQL condition on the log's own columns. The other rows are counted as `outside`."""
    time: str | None = None
    """The column that says when each impression was shown. A split by time needs it."""
    timezone: Annotated[str, AfterValidator(_checked_zone)] = "UTC"
    """The time zone of times that have none. It also decides where days begin."""
    user: str | None = None
    """The column that says who saw the impression."""
    item: str | None = None
    """The column that says what was shown."""
    request: str | None = None
    """The column that groups the impressions of one page or query. With `[log.explode]`, the default is a new
    column, `source_row`, which identifies the row that held the list."""
    position: str | None = None
    """The column with the item's slot on the page. It is fitted as a feature. See `rank.position`."""
    propensity: str | None = None
    """The column with the chance that the logging policy showed this item here, for off-policy estimates."""
    weight: str | None = None
    """A column of row weights, for the fit and the metrics."""
    impressions: str | None = None
    """In an aggregated log, the column that counts a row's impressions. `label` then counts their clicks."""
    label_delay: Length = "0h"
    """How long a click may take to arrive. Rows newer than this are left out."""
    derive: dict[str, str] = {}
    """New columns, as Spark SQL expressions. Each may use joined columns and other derived ones."""
    join: Annotated[list[Join], BeforeValidator(_listed)] = []
    """The side tables to left-join to the log."""
    explode: Explode | None = None
    """For a log in which one row holds a whole list of impressions."""
    clicks: Clicks | None = None
    """For clicks that are logged apart from the impressions. They give the label, a new column named `clicked`."""

    @model_validator(mode="before")
    @classmethod
    def _lists_give_request_and_position(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(explode := values.get("explode"), dict | Explode):
            return values
        position = values.get("position") or dict(explode).get("position")
        return {**values, "request": values.get("request") or SOURCE_ROW, "position": position}

    @model_validator(mode="before")
    @classmethod
    def _clicks_give_the_label(cls, values: Any) -> Any:
        has_clicks = isinstance(values, dict) and values.get("clicks")
        return {**values, "label": values.get("label") or CLICKED} if has_clicks else values

    @property
    def click_window(self) -> timedelta:
        return durations.length(self.clicks.window) if self.clicks else timedelta()


class Split(Section):
    by: Literal["time", "group", "random", "none"] = "time"
    """`group` keeps all rows with one value of `group` together. `random` holds out a share of each user's items,
    and is the default for a clicks-only log without times. `none` trains on every row."""
    validation: Boundary | None = None
    """The validation rows, as a length, a share (0.1), a start time, or 0. By default `"1d"`, or else 0.1."""
    test: Boundary | None = None
    """The test rows, written like `validation` and with the same default."""
    train: Boundary | None = None
    """The training rows, written like `validation`. By default, all rows before validation."""
    group: str | None = None
    """The column to split by, with `by = "group"`."""

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if (self.by == "group") != (self.group is not None):
            raise ValueError('`by = "group"` and `group = "<column>"` go together')
        sizes = [self.size("validation"), self.size("test"), self.train or 0.0]
        if self.by in ("group", "random") and any(isinstance(size, str) for size in sizes):
            kind = "split by group" if self.group else "random split"
            raise ValueError(f"a {kind} takes shares, such as `validation = 0.1`, not times")
        if sum(size for size in sizes[:2] if isinstance(size, float)) >= 1:
            raise ValueError("the shares of `validation` and `test` leave nothing to train on")
        return self

    def size(self, part: Literal["validation", "test"]) -> str | float:
        """The part's setting, with its default filled in, and 0.0 for any way to say "none"."""
        given = getattr(self, part)
        if self.by == "none" or (durations.is_length(given) and not durations.length(given)):
            return 0.0
        if given is not None:
            return given
        return "1d" if self.by == "time" else 0.1


class Features(Section):
    categorical: Names = []
    """Columns of ids or names. Each value gets a weight, and so does null."""
    numeric: Names = []
    """Columns of numbers. Each is standardized with its training mean and standard deviation."""
    binned: Names = []
    """Columns of numbers to cut at their training quantiles. Each bin gets a weight."""
    raw: Names = []
    """Columns of numbers to use as they are."""
    multi: dict[str, str] = {}
    """Columns with several values in a cell, each with its separator. An array column needs none: `""`."""
    text: Names = []
    """Columns of free text, encoded as TF-IDF over words."""
    vector: Names = []
    """Columns of fixed-length arrays of numbers, such as embeddings. Each element is standardized."""
    sparse: Names = []
    """Sparse vectors, used as they are: structs with the arrays `indices` and `values`, as MLlib writes them."""
    hashed: Names = []
    """Columns with an unbounded set of values, which are hashed into `hash_buckets` buckets."""
    crosses: list[Annotated[list[str], Field(min_length=2, max_length=MAX_CROSS_COLUMNS)]] = []
    """Groups of columns whose combinations get weights, such as `[["user", "genres"]]`."""
    auto_crosses: bool = False
    """Whether to search for crosses and bins that lower the validation loss. `fit.crosses` names those found."""
    history: list[Annotated[Names, Field(min_length=1)]] = []
    """Keys whose earlier click rate and impression count become features. A key may be a list of columns."""
    history_window: Length | None = None
    """How far back history looks. By default, to the start of the log."""
    history_lag: Length = "1d"
    """How old the counts will be when you score. A lag below a day also sets the period of the counts."""
    relative: Names = []
    """Columns of numbers to compare within each request: by their rank, and by their ratio to the median."""
    events: Annotated[list[Events], BeforeValidator(_listed)] = []
    """Tables of earlier events, which give each row their count, the age of the last, and that age's rank."""
    word_pairs: bool = False
    """Whether `text` features include pairs of neighbouring words."""
    bins: Annotated[int, Field(ge=2, le=1000)] = 32
    """The largest number of bins for a `binned` column."""
    hash_buckets: Annotated[int, Field(ge=2, le=2**30)] = 2**18
    """The number of buckets for each `hashed` column."""
    min_count: Annotated[int, Field(ge=1)] = 1
    """Values that occur fewer times than this in training get no weight."""
    max_features: Annotated[int, Field(ge=1, le=2**30)] = 1_000_000
    """The largest number of values that get a weight. The most frequent are kept."""

    @property
    def names_any(self) -> bool:
        lists = ("categorical", "numeric", "binned", "raw", "multi", "text", "vector", "sparse", "hashed", "crosses")
        return any(getattr(self, kind) for kind in (*lists, "history", "relative", "events"))

    @model_validator(mode="before")
    @classmethod
    def _arrays_need_no_separator(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("multi"), list):
            return {**values, "multi": dict.fromkeys(map(str, values["multi"]), "")}
        return values

    @model_validator(mode="after")
    def _history_is_in_the_past(self) -> Self:
        if not durations.length(self.history_lag):
            raise ValueError("`history_lag` must be above zero, or a row would see its own label")
        return self


class Model(Section):
    kind: Literal["binary", "multinomial", "multilabel"] = "binary"
    """`multinomial` takes one label column of class names. `multilabel` takes a list of binary labels."""
    l2: Literal["auto"] | Regularization | Annotated[list[Regularization], Field(min_length=1)] = "auto"
    """The L2 penalty is `"auto"`, a number, or a list of numbers to choose from on the validation rows."""
    l1: Regularization = 0.0
    """The L1 penalty. Above zero, it sets some weights to exactly zero."""
    per_column: bool = True
    """Whether `l2 = "auto"` may give each feature its own penalty, if that lowers the validation loss."""
    factors: Literal["auto"] | Annotated[int, Field(ge=0, le=256)] = 0
    """The rank of low-rank interactions among one-hot features, or `"auto"` to choose it on the validation rows."""
    solver: Literal["lbfgs", "gd"] = "lbfgs"
    """`gd` is plain gradient descent, with `learning_rate` and `steps`."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.1
    """The step size of `gd`."""
    steps: Annotated[int, Field(ge=1)] = 1000
    """The number of steps that `gd` may take."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The relative gap to the optimum at which to stop: 1e-4 on large data, down to 1e-12 on small."""
    max_passes: Annotated[int, Field(ge=1)] = 500
    """The number of passes over the rows that each `lbfgs` fit may take."""
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of non-clicks kept for fitting. They are weighted back up, so probabilities stay right."""
    propensity_clip: Annotated[float, Field(ge=1)] | None = None
    """If set, each row is weighted by 1 / `log.propensity`, up to this limit."""
    calibration: Literal["none", "auto", "platt", "isotonic"] = "none"
    """Calibration is learned on validation rows, and is applied only if it helps on rows that it did not see."""
    engine: Literal["auto", "spark", "driver"] = "auto"
    """Where the work runs. `auto` uses the driver alone for up to 200,000 rows, and Spark for more."""
    refit: bool | Literal["all"] = True
    """Whether to fit again on train and validation once the penalty is chosen. `"all"` also fits the test rows, once
    the gate has passed, and is the default for a clicks-only log."""
    warm_start: bool = True
    """Whether to start from the current model's weights. That is skipped if it has seen the validation rows."""


class Decision(Section):
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The probability from which a row is predicted to be a click. By default it is chosen on validation, for the
    lowest cost if costs are given, and otherwise for the best F1. If that F1 does not beat chance, it is 0.5."""
    false_positive_cost: Annotated[float, Field(gt=0)] | None = None
    """The cost of predicting a click that does not come."""
    false_negative_cost: Annotated[float, Field(gt=0)] | None = None
    """The cost of missing a click."""

    @model_validator(mode="after")
    def _has_both_costs(self) -> Self:
        if (self.false_positive_cost is None) != (self.false_negative_cost is None):
            raise ValueError("give both `false_positive_cost` and `false_negative_cost`, or neither")
        return self


class Rank(Section):
    exposure: Literal["auto"] | Regularization = "auto"
    """A catalogue is ranked by logit + exposure × log(1 + recent impressions). 0 ranks by the model alone.
    `"auto"` takes the signals of clicks in place of that term, if they give better lists on the validation rows."""
    k: Annotated[int, Field(ge=1)] = 10
    """The list length at which ranking metrics are taken."""
    position: Literal["top", "logged"] = "top"
    """`top` ranks every candidate as if it were in the top slot. `logged` keeps each one's `log.position`, which
    suits a model that re-ranks another ranker's order."""


class Checks(Section):
    max_bad_rows: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of each split's rows that may be quarantined."""
    suite: Path | None = None
    """The path of your own Great Expectations suite, in JSON."""
    accept: Annotated[list[str], BeforeValidator(_dates_as_text)] = []
    """Days (`"2026-03-04"`), columns or check codes whose failures are reported and do not stop the run."""


class Runs(Section):
    keep: Annotated[int, Field(ge=2)] = 30
    """Older runs are deleted, but never the current one or the one that was current before it."""
    checkpoint_every: Length = "10s"
    """How often a fit saves its weights, from which a rerun resumes if it is killed."""
    mlflow: str | None = None
    """An MLflow tracking URI, to which each finished run is logged."""


class Config(Section):
    output: Path
    """The folder or URI in which the runs are stored."""
    work: Path | None = None
    """A folder for temporary files, which the driver and the executors must share. By default `OUTPUT/_work`."""
    log: Log
    split: Split = Split()
    features: Features = Features()
    model: Model = Model()
    decision: Decision = Decision()
    rank: Rank = Rank()
    checks: Checks = Checks()
    runs: Runs = Runs()
    spark: dict[str, str | bool | int | float] = {}
    """Spark settings, written `"spark.x.y" = value`. Settings given to `spark-submit` win over these."""

    @model_validator(mode="before")
    @classmethod
    def _clicks_only_has_its_own_defaults(cls, values: Any) -> Any:
        def given(name: str) -> Any:
            table = values.get(name, {})
            return table.model_dump(exclude_unset=True) if isinstance(table, Section) else table

        if not isinstance(values, dict) or not isinstance(log := given("log"), dict) or not log.get("clicks_only"):
            return values
        defaults = {"model": {"refit": "all"}, "split": {"by": "time" if log.get("time") else "random"}}
        return values | {name: own | given(name) for name, own in defaults.items() if isinstance(given(name), dict)}

    @model_validator(mode="after")
    def _suits_a_clicks_only_log(self) -> Self:
        log, model, features = self.log, self.model, self.features
        if not log.clicks_only:
            return self
        if not (log.user and log.item):
            raise ValueError("`log.clicks_only` needs `log.user` and `log.item`")
        if log.label:
            raise ValueError(
                "with `log.clicks_only` every row is a click, so leave out `log.label` and `[log.clicks]`. "
                "`log.where` can select the rows that are clicks"
            )
        given = {
            **{f"log.{key}": getattr(log, key) for key in ("position", "propensity", "weight", "impressions")},
            **{f"features.{key}": getattr(features, key) for key in ("history", "relative", "events")},
            "model.kind": model.kind != "binary",
            "model.negative_rate": model.negative_rate < 1,
            "model.calibration": model.calibration != "none",
            "decision": self.decision != Decision(),
            "rank.exposure": self.rank.exposure != "auto",
        }
        if unsuited := [f"`{key}`" for key, is_set in given.items() if is_set]:
            raise ValueError(f"a clicks-only log has no impressions, so leave out {', '.join(unsuited)}")
        if self.split.group:
            raise ValueError('a clicks-only log is split by time or with `split.by = "random"`, and not by group')
        return self

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        log, model, features = self.log, self.model, self.features
        conflicts = {
            "`log.label` is missing. Name the click column, give the clicks in `[log.clicks]`, or set "
            "`log.clicks_only = true` if every row is a click": not log.label and not log.clicks_only,
            '`split.by = "random"` needs `log.user` and `log.item`': (
                self.split.by == "random" and not (log.user and log.item)
            ),
            "`[log.clicks]` gives the label, so leave `log.label` out": bool(log.clicks) and log.label != [CLICKED],
            "`[log.clicks]` labels single impressions, so it needs a binary model and no `log.impressions`": (
                bool(log.clicks) and (model.kind != "binary" or bool(log.impressions))
            ),
            "`[log.clicks]` and `[[features.events]]` need `log.time`": (
                not log.time and bool(log.clicks or features.events)
            ),
            "`features.relative` compares the rows of a request, so it needs `log.request`": (
                bool(features.relative) and not log.request
            ),
            "`features.auto_crosses` judges crosses on validation rows, so it needs a split that has them": (
                features.auto_crosses and not self.split.size("validation")
            ),
            '`rank.position = "logged"` needs `log.position`': self.rank.position == "logged" and not log.position,
            '`log.time` is needed to split by time. Name the column, or set `split.by = "none"`': (
                self.split.by == "time" and not log.time
            ),
            "`features.history` and joins with versions need `log.time`": (
                not log.time and bool(features.history or any(join.time for join in log.join))
            ),
            'there are no features. Name some, as in `features.categorical = ["item_id"]`': (
                not features.names_any and not log.clicks_only
            ),
            "with no validation rows, `model.l2` must be a number, such as 0.001": (
                not self.split.size("validation") and not isinstance(model.l2, float) and not log.clicks_only
            ),
            '`model.solver = "gd"` needs `model.l2` to be a number or a list: no one rate suits every penalty': (
                model.solver == "gd" and model.l2 == "auto"
            ),
            'a list of labels and `model.kind = "multilabel"` go together': (
                (len(log.label) > 1) != (model.kind == "multilabel")
            ),
            "`model.propensity_clip` needs `log.propensity`": bool(model.propensity_clip and not log.propensity),
            "`model.negative_rate`, `log.impressions` and `features.history` need labels that are clicks": (
                model.kind == "multinomial" and bool(model.negative_rate < 1 or log.impressions or features.history)
            ),
            "`model.calibration` needs a binary model and validation rows": (
                model.calibration != "none" and (model.kind != "binary" or not self.split.size("validation"))
            ),
        }
        for message, found in conflicts.items():
            if found:
                raise ValueError(message)
        return self
