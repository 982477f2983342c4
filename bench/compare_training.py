#!/usr/bin/env python3
"""Prints Warpline's times over PyTorch's for the training workloads.

usage: compare_training.py RESULTS.jsonl
The lines are those of warpline-bench, and of peers.py for torch and torch-compile, from one run on one machine.
"""

import json
import sys
from pathlib import Path

# A column's title, the figure that it compares, the end of Warpline's workload's name, and the peer.
COLUMNS = [
    ("Without recording, µs", "us", "_eager", "torch"),
    ("Recorded, µs", "us", "", "torch-compile+graph"),
    ("First step, ms", "first_call_ms", "", "torch-compile"),
]

if len(sys.argv) != 2:
    sys.exit(__doc__)
rows = {
    (row["workload"], row["peer"]): row for row in map(json.loads, Path(sys.argv[1]).read_text().splitlines())
}
workloads = [workload for workload, peer in rows if peer == "torch"]
is_whole = bool(workloads)
print("| Workload |", *(f"{title} | `{peer}` | Ratio |" for title, _, _, peer in COLUMNS))
print("|---|" + "--:|" * 3 * len(COLUMNS))
for workload in workloads:
    cells = []
    for _, figure, ending, peer in COLUMNS:
        ours, theirs = rows.get((workload + ending, "warpline")), rows.get((workload, peer))
        if ours and theirs:
            cells += [f"{ours[figure]:.0f}", f"{theirs[figure]:.0f}", f"{ours[figure] / theirs[figure]:.2f}"]
        else:
            cells += ["missing", "", ""]
            is_whole = False
    print(f"| {workload} |", " | ".join(cells), "|")
sys.exit(0 if is_whole else "some workloads have no result on one side")
