"""spark-submit jobs/train.py takes the options of `clickrank train`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("train")
