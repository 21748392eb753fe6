"""spark-submit jobs/score.py takes the options of `clickrank score`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("score")
