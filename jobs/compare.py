"""spark-submit jobs/compare.py takes the options of `clickrank compare`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("compare")
