"""Gives a command its engines and its work folder. Spark is started only when a step needs it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Self

from pyspark import SparkContext
from pyspark.sql import SparkSession

from clickrank.config import Config
from clickrank.config.inputs import inputs_of
from clickrank.engines.connect.engine import ConnectEngine
from clickrank.engines.connect.server import Server
from clickrank.engines.connect.work_folder import work_folder
from clickrank.engines.protocol import Engine
from clickrank.engines.spark.local_mode import is_local, scratch_folder
from clickrank.engines.spark.rdd import SparkEngine
from clickrank.engines.spark.session import is_submitted, open_context
from clickrank.engines.spark.shared_folders import refuse_problems, refuse_unshared
from clickrank.engines.threads import DriverEngine
from clickrank.messages.progress import stage
from clickrank.storage.location import Location
from clickrank.storage.remote import Arguments, RemoteLocation, Result
from clickrank.storage.temporary import temporary_folder

DRIVER_ROWS = 200_000


class Runtime:
    """`spark` is the caller's classic session, if there is one. With a `server`, all tasks go through Spark Connect."""

    def __init__(
        self, config: Config, spark: SparkSession | None = None, verbose: bool = False, server: Server | None = None
    ) -> None:
        self._settings, self._engine_choice = dict(config.spark), config.model.engine
        self._work_path, self._output_path = config.work, config.output
        self._given = spark
        self._server = server
        self._verbose = verbose
        self._cleanup = ExitStack()
        self._folder_numbers = count(1)
        self._uses_executors = False
        self._expects_sql = bool(config.features.relative)
        self._unchecked: tuple[list[Location], list[Location]] = [], []
        if any(one.table for one in inputs_of(config)):
            self.use_catalog()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._cleanup:
            if is_submitted() and error is None and not self._server:
                self._context  # noqa: B018 - a cluster manager takes an application with no session for a failure.

    def use_catalog(self) -> None:
        """Has a session that we start keep its tables in the Hive metastore. Call it before Spark starts."""
        self._settings.setdefault("spark.sql.catalogImplementation", "hive")

    @cached_property
    def _context(self) -> SparkContext:
        if self._given:
            return self._given.sparkContext
        with stage("start", "Starting Spark"):
            return self._cleanup.enter_context(open_context(self._settings, self._verbose, self._expects_sql))

    @cached_property
    def _spill_folder(self) -> Path | None:
        return Path(self._cleanup.enter_context(scratch_folder()).path) if is_local(str(self._context.master)) else None

    @cached_property
    def _connect_engine(self) -> ConnectEngine:
        assert self._server
        return ConnectEngine(self._server, partial(self.folder, "broadcast"))

    @cached_property
    def spark(self) -> SparkSession:
        if self._server:
            return self._server.spark
        self._expects_sql = True
        context = self._context_for_tasks()
        if self._given:
            return self._given
        with stage("start", "Starting Spark SQL"):
            return SparkSession(context)

    @property
    def parallelism(self) -> int:
        """The number of tasks that Spark runs at once."""
        return self._server.cores if self._server else self._context.defaultParallelism

    def engine(self, rows: int) -> Engine:
        """Chooses the engine for a step that reads this many rows."""
        if self._server and self._engine_choice != "driver":
            return self._connect_engine
        if self._engine_choice == "driver" or (self._engine_choice == "auto" and rows <= DRIVER_ROWS):
            return DriverEngine()
        return SparkEngine(self._context_for_tasks(), self._spill_folder)

    def folder(self, name: str) -> Location:
        """Returns a new place in the work folder, which is deleted when the command ends."""
        return self._work / f"{next(self._folder_numbers)}-{name}"

    @property
    def is_connect(self) -> bool:
        return self._server is not None

    def on_server(
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Calls a function that opens the user's paths: in one task on the Spark Connect server, or else right here."""
        return self._server.call(partial(function, *args, **kwargs)) if self._server else function(*args, **kwargs)

    def upload(self, place: Location) -> Location:
        """Copies a file or folder of this machine to the work folder, and returns the copy."""
        place.copy(copy := self.folder("upload") / place.name)
        return copy

    def shared(self, place: Location) -> Location:
        """Returns a part of a stored run as tasks can read it. A Spark Connect server that lacks it gets a copy."""
        if not self._server:
            self.require_shared(place)
        elif not isinstance(place, RemoteLocation) and any(self._connect_engine.sharing_problems([place], [])):
            return self.upload(place)
        return place

    def require_shared(self, place: Location, written: bool = False) -> None:
        """Notes that tasks will read or write this place. It is checked before the executors get their next task."""
        if self._server:
            if not self._server.is_one_machine:  # The place was found or made by one of its executors.
                refuse_problems(self._connect_engine.sharing_problems(*(([], [place]) if written else ([place], []))))
            return
        self._unchecked[written].append(place)
        if self._uses_executors:
            self._context_for_tasks()

    def _context_for_tasks(self) -> SparkContext:
        unchecked, self._unchecked, self._uses_executors = self._unchecked, ([], []), True
        refuse_unshared(self._context, *unchecked)
        return self._context

    @cached_property
    def _work(self) -> Location:
        if self._server:
            default = Location.of(self._output_path) / "_work"
            engine = self._connect_engine
            folder = self._cleanup.enter_context(work_folder(self._server, engine, self._work_path, default))
            engine.spill_folder = Path(folder.path) if folder.is_local and self._server.is_one_machine else None
            return folder
        parent = Location.of(self._work_path) if self._work_path else Location.of(self._output_path) / "_work"
        self._cleanup.callback(parent.delete_if_empty)
        folder = self._cleanup.enter_context(temporary_folder(parent))
        self.require_shared(folder, written=True)
        return folder
