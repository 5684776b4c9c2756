"""Time each piece of work beside its baseline, on one thread: `run.py [PART ...]`.

Writes results/benchmarks/speed.csv. The parts are the keys of PARTS.
"""

import os

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"))

import sys
from pathlib import Path

import against_r
import audit_speed
import image_speed
import measures
import pandas as pd
import training

from equisurv.io.csv_output import write_csv

PARTS = {
    "training": training.rows,
    "pseudo": measures.pseudo_rows,
    "concordance": measures.concordance_rows,
    "accuracy": measures.accuracy_rows,
    "pairwise": measures.pairwise_rows,
    "audit": audit_speed.rows,
    "score": against_r.score_rows,
    "cox": against_r.cox_rows,
    "incidence": against_r.incidence_rows,
    "images": image_speed.rows,
}

if __name__ == "__main__":
    records = []
    for part in sys.argv[1:] or PARTS:
        for row in PARTS[part]():
            records.append(row.record())
            print(*records[-1].values(), sep=" | ", flush=True)
    write_csv(Path("results/benchmarks/speed.csv"), pd.DataFrame(records))
