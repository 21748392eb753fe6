"""Time clickrank beside its peers. Results go to stderr as they arrive, and tables to stdout."""

import argparse
import compileall
import importlib
import pkgutil
from pathlib import Path

from bench import suites
from bench.click_log import SHAPES
from bench.contest import Options
from bench.process import CHECKOUT
from bench.race import is_named, race
from bench.table import markdown_table

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def parse_options() -> Options:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all")
    add("--rows", nargs="+", type=int, default=[5_000_000], help="sizes of the generated logs")
    add("--shapes", nargs="+", choices=SHAPES, default=["ads"])
    add("--seeds", nargs="+", type=int, default=[202], help="the peers were tuned on seed 1")
    add("--repeats", type=int, default=3)
    add("--repeat-under", type=float, default=60, metavar="SECONDS", help="a slower peer runs only once")
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="stop a run that takes longer")
    add("--cases", nargs="+", metavar="WORD", help="only cases whose title holds one of these, in any case")
    add("--peers", nargs="*", metavar="WORD", help="only peers whose name holds one of these, in any case")
    add("--peers-only", action="store_true", help="leave clickrank out")
    add("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE", help="for clickrank")
    add("--data", type=_absolute, default="bench-data", help="keeps the logs and results.jsonl")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    arguments.suites = arguments.suites or SUITES
    return Options(**vars(arguments))


def _absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    options = parse_options()
    options.data.mkdir(parents=True, exist_ok=True)
    # An installed package has its bytecode, as the peers do. A checkout may not.
    compileall.compile_dir(CHECKOUT / "src", quiet=1)
    for name in options.suites:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        print(f"## {name}\n\n{suite.__doc__}\n", flush=True)
        for contest in suite.contests(options):
            if not is_named(contest.case, options.cases):
                continue
            print(f"### {contest.case}\n\n{markdown_table(race(name, contest, options))}\n", flush=True)


if __name__ == "__main__":
    main()
