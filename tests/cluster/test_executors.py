"""Two real executors, each with its own scratch folder. They need a JVM of their own, so the fit runs in a script."""

import json
import subprocess
import sys

from tests.support import ROOT


def test_blocks_stay_put_and_a_killed_executor_changes_no_bit(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.cluster.fit_on_executors", tmp_path],
        capture_output=True,
        text=True,
        cwd=ROOT,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    calm, killed = json.loads(done.stdout)

    assert sorted(calm["blocks_by_executor"]) in ([4, 4], [3, 5])
    assert calm["later_tasks"] >= 60
    assert calm["encoded_again"] <= 0.05 * calm["later_tasks"]
    assert killed["encoded_again"] >= 3
    assert killed["weights"] == calm["weights"]
    assert calm["left_behind"] == killed["left_behind"] == []
