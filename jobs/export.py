"""spark-submit jobs/export.py takes the options of `clickrank export`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("export")
