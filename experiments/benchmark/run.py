"""Time qpsvm and its peers in one run, on the same cores. Needs the `peers` extra.

python -m experiments.benchmark.run [SECTION ...] [--update docs/performance.md]
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from experiments.benchmark import changed, peers, workloads
from experiments.benchmark.searches import grid_searches, two_workers
from experiments.benchmark.thresholds import thresholds
from experiments.benchmark.timing import close_workers
from qpsvm.numerics.compilation import compile_from_now_on

SECTIONS = {
    "shapes": partial(peers.against_fastest, peers.SHAPES, with_mean=True),
    "sizes": partial(peers.against_fastest, peers.ODD_SIZES, with_mean=False),
    "ten-classes": partial(peers.against_fastest, peers.TEN_CLASSES, with_mean=True),
    "corners": partial(peers.against_each, peers.CORNERS),
    "large": partial(peers.against_each, peers.LARGE),
    "family": partial(peers.against_each, peers.FAMILY),
    "rehline": changed.against_rehline,
    "l1": partial(
        changed.against_liblinear, {"penalty": "l1", "fit_intercept": False}, changed.L1_SETS
    ),
    "wide-l1": changed.wide_l1,
    "crammer-singer": partial(
        changed.against_liblinear, {"multi_class": "crammer_singer"}, changed.CRAMMER_SINGER_SETS
    ),
    "constraints": changed.cost_of_constraints,
    "avx2": workloads.held_to_avx2,
    "convex": workloads.against_cvxpy,
    "growth": workloads.growth,
    "jobs": workloads.whole_jobs,
    "searches": grid_searches,
    "two-workers": two_workers,
    "time-limit": workloads.at_time_limits,
    "cold-start": workloads.cold_start,
    "thresholds": thresholds,
    "start-up": workloads.start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--update", type=Path, help="replace the tables in this Markdown file")
    arguments = parser.parse_args()
    compile_from_now_on()
    try:
        for name in arguments.sections or SECTIONS:
            table = SECTIONS[name]()
            print(table.text(200), end="\n\n", flush=True)
            page, marker = arguments.update, f"<!-- {name} -->\n"
            if page and marker in (text := page.read_text("utf-8")):
                head, _, rest = text.partition(marker)
                tail = rest[rest.index("<!-- end -->") :]
                page.write_text(f"{head}{marker}\n{table.markdown()}\n\n{tail}", "utf-8")
    finally:
        close_workers()


if __name__ == "__main__":
    main()
