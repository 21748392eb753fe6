"""Retrains the click model each night, then scores the day's candidates with whichever model is current."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

CONFIG = "/etc/clickrank/clicks.toml"
DAY = "{{ ds }}"
REJECTED = 4

with DAG(
    "clickrank",
    schedule="0 3 * * *",
    start_date=datetime(2026, 3, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    # Late files mend a refusal, and a retry after a success is `unchanged`.
    default_args={"retries": 3, "retry_delay": timedelta(hours=1)},
) as dag:
    train = BashOperator(
        task_id="train",
        bash_command=f"clickrank train -c {CONFIG} --as-of {DAY} --json",
        skip_on_exit_code=REJECTED,  # The same inputs would be rejected again.
    )
    score = BashOperator(
        task_id="score",
        bash_command=f"clickrank score -c {CONFIG} --input /data/candidates/{DAY} --output /data/scored/{DAY}",
        trigger_rule="none_failed",
    )
    train >> score
