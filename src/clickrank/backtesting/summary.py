"""The JSON that `backtest` prints."""

from clickrank.messages.summaries import Record, Summary


class BacktestSummary(Summary, total=False):
    nights: list[Record]
    days: list[Record]
    against: Record
    comparison: Record
    verdict: str
