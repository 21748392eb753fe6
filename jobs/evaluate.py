"""spark-submit jobs/evaluate.py takes the options of `clickrank evaluate`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("evaluate")
