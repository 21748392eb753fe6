"""Starts Spark, and runs tasks on it."""

STARTED_BY_US = "spark.clickrank.ownSession"
"""This setting marks a session that we started, and may therefore tune."""
MMAP_THRESHOLD, TRIM_THRESHOLD = 2**25, 2**29
"""With these, malloc keeps what one fragment gave back for the next."""
TASK_MODULES = tuple(
    f"clickrank.{name}"
    for name in ("transforms.profile", "features.fit_encoder", "training.encoding", "evaluation.pointwise")
)
"""Importing these loads most of what the tasks of a training need."""
