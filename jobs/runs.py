"""spark-submit jobs/runs.py takes the options of `clickrank runs`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("runs")
