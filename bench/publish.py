"""Writes a run into the repository: every case under bench/, and a summary into the manual."""

import re
import statistics
from pathlib import Path

from bench import chart, table
from bench.headlines import HEADLINES

ROOT = Path(__file__).parent.parent
PEER_NAMES = {"torch": "PyTorch", "numpy": "NumPy", "onnxruntime": "ONNX Runtime"}
MOST_ROWS = 30


def summary(measurements):
    """The title, peers and ratios of each headline, and then of the other rows that lose most."""
    rows = {}
    for name, cases in table.comparisons(measurements).items():
        peers = {PEER_NAMES[table.best_peer(x)[1].partition(":")[0]] for x in cases}
        rows[name] = (" or ".join(sorted(peers)), [table.ratio(x) for x in cases])
    if missing := [name for name in HEADLINES if name not in rows]:
        raise ValueError(f"the run must have every headline, but lacks {missing}")
    means = {name: mean for name, mean, _ in table.summaries(measurements)}
    losing = sorted((x for x in rows if x not in HEADLINES and means[x] < 1), key=means.get)
    shown = [*HEADLINES, *losing][:MOST_ROWS]
    return [(HEADLINES.get(name, name), *rows[name]) for name in shown]


def summary_table(rows):
    lines = [["Work", "Beside", "Speed", "Cases", "Slowest", "Fastest"]]
    for title, peers, ratios in rows:
        figures = [statistics.geometric_mean(ratios), min(ratios), max(ratios)]
        mean, *ends = [f"{figure:.{1 if figure >= 3 else 2}f}×" for figure in figures]
        lines.append([title, peers, mean, str(len(ratios)), *(ends if ratios[1:] else ["", ""])])
    return table.markdown(lines)


def publish(run, root=ROOT):
    rows = summary(run["measurements"])
    page = root / "docs" / "performance.md"
    text = re.sub(
        r"^\| Work .*\n(\|.*\n)+",
        lambda _: summary_table(rows) + "\n",
        page.read_text("utf-8"),
        count=1,
        flags=re.M,
    )
    page.write_text(text, "utf-8")
    bars = [(title, statistics.geometric_mean(ratios)) for title, _, ratios in rows]
    chart.draw(bars, run["machine"], page.with_suffix(".png"))
    (root / "bench" / "results.md").write_text(
        "# Every benchmark\n\n"
        "`python -m bench --publish` writes this file. [Performance](../docs/performance.md) has "
        "the method. A target applies to the geometric mean of its row.\n\n"
        f"{run['machine']}\n\n{table.render(run['measurements'], run['peaks'])}\n",
        "utf-8",
    )
