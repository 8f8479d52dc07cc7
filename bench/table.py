"""Turns measurements into the table of ratios."""

import statistics
from collections import defaultdict

import numpy as np

HEADER = ["Work", "Case", "lucid", "Peer", "Ratio", "Target", "Notes"]


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def agree(ours, theirs):
    """Whether two libraries computed the same values, to the benchmark's tolerance."""
    return len(ours["values"]) == len(theirs["values"]) and all(
        len(a) == len(b) and np.allclose(a, b, rtol=0, atol=ours["tolerance"] * np.abs(b).max())
        for a, b in zip(ours["values"], theirs["values"], strict=True)
    )


def merged(measurements):
    """Rows by name, then case, then library, with the median time over the rounds."""
    rows = defaultdict(lambda: defaultdict(dict))
    for entry in measurements:
        case = rows[entry["row"]["name"]][entry["case"]]
        kept = case.setdefault(entry["label"], {**entry, "rounds": []})
        kept["rounds"].append(entry["seconds"])
        kept["seconds"] = statistics.median(kept["rounds"])
    return rows


def disagreements(measurements):
    return [
        f"{name} {case}: lucid and {label} compute different values"
        for name, cases in merged(measurements).items()
        for case, results in cases.items()
        for label, theirs in results.items()
        if "lucid" in results and not agree(results["lucid"], theirs)
    ]


def case_cells(results, peaks):
    """The cells of one case from "lucid" on, and its ratio."""
    ours = results["lucid"]
    row, seconds = ours["row"], ours["seconds"]
    notes = [f"{results[x]['seconds'] / seconds:.2f}× {x}" for x in row["also"] if x in results]
    if ours["flops"]:
        notes.append(f"{ours['flops'] / seconds / peaks['flops']:.0%} of FMA peak")
    if ours["traffic"]:
        notes.append(f"{ours['traffic'] / seconds / peaks['bandwidth']:.0%} of memory bandwidth")
    peers = [(results[label]["seconds"], label) for label in row["peers"] if label in results]
    if not peers:
        return [duration(seconds), "", "", "", "; ".join(notes)], None
    best, label = min(peers)
    ratio = best / seconds
    peer = f"{duration(best)} ({label})"
    return [duration(seconds), peer, f"{ratio:.2f}×", "", "; ".join(notes)], ratio


def row_lines(name, cases, peaks):
    lines, ratios, target = [], [], None
    for case, results in cases.items():
        if "lucid" in results:
            cells, ratio = case_cells(results, peaks)
            lines.append(["" if lines else name, case, *cells])
            ratios += [ratio] if ratio else []
            target = results["lucid"]["row"]["target"]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        if len(ratios) > 1:
            lines.append(["", "geometric mean", "", "", f"{mean:.2f}×", "", ""])
        if target:
            lines[-1][5] = f"{target:g}×" + ("" if mean >= target else " (missed)")
    return lines


def render(measurements, peaks):
    """A Markdown table. A ratio is the peer's time over lucid's, so above 1 lucid is faster."""
    lines = [HEADER]
    for name, cases in merged(measurements).items():
        lines += row_lines(name, cases, peaks)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
