"""Turns the rows of a log into training rows. `training/log_steps.py` calls the stages in this order:

1. `raw/select_rows.py` applies `where` and `explode`.
2. `plan/` works out where each column comes from, and `sql/` joins it, derives it, or takes it from the row's request
   and from earlier events. `arrow/` does small joins and simple expressions without the JVM. `prepare.py` runs them.
3. `raw/click_labels.py` makes the label, if the clicks are a stream of their own.
4. `split/` gives each row its split, `rows/` reads its label or sets it aside as bad, and `profile.py` sums the rest.
5. `history/` adds the earlier clicks and impressions of its keys.

A step that changes the rows takes a `Dataset` and returns a new one, in stage 1. A step that only adds columns
leaves the rows where they are, and stores its columns through `sidecars.py`.
"""
