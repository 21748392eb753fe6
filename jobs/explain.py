"""spark-submit jobs/explain.py takes the options of `clickrank explain`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("explain")
