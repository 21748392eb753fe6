"""spark-submit jobs/rollback.py takes the options of `clickrank rollback`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("rollback")
