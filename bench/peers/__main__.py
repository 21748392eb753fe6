"""A peer's process: make the call that the harness left in a scratch folder, and leave the report."""

import pickle
import pkgutil
import sys
from pathlib import Path

from bench.peers import CALL_FILE, REPORT_FILE

scratch = Path(sys.argv[1])
function, arguments = pickle.loads((scratch / CALL_FILE).read_bytes())
report = pkgutil.resolve_name(function)(scratch, **arguments)
(scratch / REPORT_FILE).write_bytes(pickle.dumps(report))
