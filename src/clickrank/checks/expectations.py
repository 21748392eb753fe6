"""The context in which Great Expectations runs. Importing it takes seconds, so only a user's suite does."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import great_expectations as gx
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import DataContextRequiredError

logging.getLogger("great_expectations").addHandler(logging.NullHandler())


@contextmanager
def quiet_context() -> Iterator[Any]:
    """Opens a context that stores, draws and sends nothing. The caller's context is current again afterwards."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    before = None
    with suppress(DataContextRequiredError):
        before = project_manager.get_current_project()
    try:
        yield gx.get_context(project_config=config, mode="ephemeral")
    finally:
        project_manager.set_project(before)
