"""spark-submit jobs/rank.py takes the options of `clickrank rank`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("rank")
