"""spark-submit jobs/backtest.py takes the options of `clickrank backtest`."""

from clickrank.cli.submitted import submit

if __name__ == "__main__":
    submit("backtest")
