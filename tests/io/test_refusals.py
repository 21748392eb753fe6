"""Input that cannot be read rightly is refused by name, and no model or output is written."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

from clickrank.io.formats.text_files import MAX_CELL_BYTES, MAX_COLUMNS
from tests.support import click_log

LOG = click_log(rows=1500)
TEXT = LOG.to_csv(index=False)
HEADER, *ROWS = TEXT.splitlines(keepends=True)
FILES = {
    "extra-field.csv": (HEADER + "".join(f"7,{row}" for row in ROWS), "7 fields"),
    "scrambled.csv.gz": (gzip.compress(TEXT.encode())[:500] + bytes(range(256)) * 9, "damaged"),
    "plain.csv.gz": (TEXT.encode(), "damaged"),
    "cut.csv.gz": (gzip.compress(TEXT.encode())[:-900], "cut short"),
    "cut.parquet": (LOG.to_parquet()[:-900], "cut short"),
    "latin.csv": (TEXT.replace("u1", "ü1").encode("cp1252"), "log.encoding"),
    "header.csv": (HEADER, "no rows"),
    "headless.csv": ("".join(ROWS), "log.columns"),
    "open-quote.csv": ("".join([HEADER, *ROWS[:700], ROWS[700].replace(",u", ',"u'), *ROWS[701:]]), "quote"),
    "array.json": (LOG.to_json(orient="records"), "JSON Lines"),
    "unnamed-gzip.csv": (gzip.compress(TEXT.encode()), ".gz"),
    "thousands.csv": (LOG.assign(price="1.250").to_csv(index=False, sep=";"), "log.decimal"),
    "commas.csv": (LOG.assign(price="1,250").to_csv(index=False), "log.decimal"),
    "wide.jsonl": ("".join(f'{{"field{number}": 1}}\n' for number in range(MAX_COLUMNS + 1)), "limit"),
    "two-quotes.csv": ("".join([HEADER, *ROWS[:9], *(row.replace(",u", ',"u') for row in ROWS[9:11])]), "quote"),
    "book.xlsx": (b"PK\x03\x04" + bytes(range(256)), "as CSV"),
    "wide.csv": (HEADER.strip() + "".join(f",c{number}" for number in range(MAX_COLUMNS)) + "\n", "limit"),
    "huge-cell.csv": (TEXT + ROWS[0].replace(",u", "," + "u" * (MAX_CELL_BYTES + 1)), "limit"),
    "endless-line.csv.gz": (gzip.compress(TEXT.encode()) + gzip.compress(b"x" * 2**24) * 200, "limit"),
    "endless-line.jsonl.gz": (gzip.compress(b'{"user": "') + gzip.compress(b"x" * 2**24) * 200, "at most"),
}


def refusal(project, *arguments, **tables):
    message = project.train(*arguments, expect=3, **tables)["error"]
    assert not list(project.output.glob("**/model")) + list(project.output.glob("current.json"))
    return message


@pytest.mark.parametrize("name", FILES)
def test_files(project, name):
    content, cause = FILES[name]
    project.write(name, content)
    message = refusal(project, log={"path": name})
    assert name in message
    assert cause in message


def test_a_path_that_matches_nothing(project):
    assert "2026-*.csv matches no file" in refusal(project, log={"path": "2026-*.csv"})
    assert not project.output.exists()


def test_one_class(project):
    assert "'click' has one class only" in refusal(project, LOG.assign(click=0))


@pytest.mark.parametrize(
    "tables",
    [{"features": {"numeric": ["prise"]}}, {"log": {"label": "prise"}}, {"log": {"label": "prise > 3"}}],
)
def test_a_misspelled_column(project, tables):
    assert "Did you mean 'price'?" in refusal(project, LOG, **tables)


def test_a_join_that_would_multiply_rows(project):
    project.write("items.csv", "item,colour\n1,red\n2,red\n2.0,blue\n")
    message = refusal(project, LOG, log={"join": [{"path": "items.csv", "on": "item"}]})
    assert "items.csv has 2 rows for the key" in message


def test_a_feature_that_gives_the_label_away(project):
    log = LOG.assign(dwell=np.where(LOG["click"], LOG["price"], np.nan))
    assert "'dwell'" in refusal(project, log, features={"categorical": ["item"], "numeric": ["dwell"]})


@pytest.mark.parametrize(
    ("features", "length"),
    [({"multi": ["list"]}, 100_001), ({"multi": ["list", "copy"], "crosses": [["list", "copy"]]}, 400)],
)
def test_limits_of_lists_and_crosses(project, features, length):
    lists = pa.array([list(range(length))] + [[1]] * (len(LOG) - 1))
    log = pa.Table.from_pandas(LOG).append_column("list", lists).append_column("copy", lists)
    message = refusal(project, log, features=features)
    assert "list" in message
    assert "100,000" in message


def test_scoring_files(project):
    project.train(LOG.assign(item=LOG["item"].map("{:03}".format)), model={"l2": 0.01})

    def scoring_refusal(path):
        result = project.run("score", "--input", path, "--output", project.folder / "scored", expect=3)
        assert not list(project.folder.glob("*scored*"))
        return result["error"]

    assert "no column 'price'" in scoring_refusal(project.write("lacking.csv", LOG.drop(columns="price")))
    assert "'1' was '001'" in scoring_refusal(project.write("retyped.parquet", LOG))
    project.write("some/a.csv", LOG)
    project.write("some/b.csv", LOG.drop(columns="price"))
    assert "b.csv lacks 'price'" in scoring_refusal(project.folder / "some")
