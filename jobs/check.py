"""spark-submit jobs/check.py takes the options of `clickrank check`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("check")
