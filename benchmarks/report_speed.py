"""Times writing all five reports for made-up evidence: `python -m benchmarks.report_speed REQUIREMENTS`."""

import argparse
import json
import resource
import time

import numpy as np

from reports.render import render_reports
from tests.support.evidence import sample_evidence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requirements", type=int)
    parser.add_argument("--points", type=int, default=2000, help="in each trace")
    arguments = parser.parse_args()

    evidence = sample_evidence(count=arguments.requirements, points=arguments.points)
    plots = [plot for record in evidence["records"] for plot in record["plots"]]
    for index, plot in enumerate(plots):  # typst would lay out equal plots only once
        plot["y_label"] = f"signal {index}"
        plot["series"][0]["label"] = f"series {index}"
        if (first := plot["series"][0])["kind"] in ("line", "bar"):
            first["y"] = (first["y"] * np.random.default_rng(index).uniform(0.9, 1, len(first["y"]))).tolist()
    record = json.dumps(evidence).encode()
    start, busy = time.perf_counter(), time.process_time()
    size = len(render_reports(evidence, record)["report.pdf"])
    seconds, busy = time.perf_counter() - start, time.process_time() - busy
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(plots)} plots: {seconds:.2f} s ({busy:.2f} s of CPU), peak {memory:.0f} MB, PDF of {size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
