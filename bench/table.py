"""Turns measurements into the table of ratios."""

import statistics
from collections import defaultdict

import numpy as np

HEADER = ["Work", "Case", "lucid", "Peer", "Ratio", "Target", "Notes"]


def duration(seconds):
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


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
        if not agree(results["lucid"], theirs)
    ]


def best_peer(results):
    """The time and the label of the fastest peer that was measured, or None."""
    peers = results["lucid"]["row"]["peers"]
    return min(((results[x]["seconds"], x) for x in peers if x in results), default=None)


def ratio(results):
    return best_peer(results)[0] / results["lucid"]["seconds"]


def also_note(times, label, target):
    verdict = f" (target {target:g}×{'' if times >= target else ', missed'})" if target else ""
    return f"{times:.2f}× {label}{verdict}"


def case_cells(results, peaks):
    """The cells of one case, from "lucid" on."""
    ours, peer = results["lucid"], best_peer(results)
    row, seconds = ours["row"], ours["seconds"]
    notes = [
        also_note(results[x]["seconds"] / seconds, x, row.get("also_target"))
        for x in row["also"]
        if x in results
    ]
    if ours["flops"]:
        notes.append(f"{ours['flops'] / seconds / peaks['flops']:.0%} of FMA peak")
    if ours["traffic"]:
        notes.append(f"{ours['traffic'] / seconds / peaks['bandwidth']:.0%} of memory bandwidth")
    versus = [f"{duration(peer[0])} ({peer[1]})", f"{peer[0] / seconds:.2f}×"] if peer else ["", ""]
    return [duration(seconds), *versus, "", "; ".join(notes)]


def comparisons(measurements):
    """The cases that have a peer, by the name of their row. Rows with none are left out."""
    rows = {
        name: [results for results in cases.values() if best_peer(results)]
        for name, cases in merged(measurements).items()
    }
    return {name: cases for name, cases in rows.items() if cases}


def summaries(measurements):
    """The name, the geometric mean of the ratios and the target of each row that has a peer."""
    return [
        (name, statistics.geometric_mean(map(ratio, cases)), cases[0]["lucid"]["row"]["target"])
        for name, cases in comparisons(measurements).items()
    ]


def markdown(lines):
    """A table whose first line is the header."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def render(measurements, peaks):
    """The table. A ratio is the peer's time over lucid's, so above 1 lucid is faster."""
    lines = [HEADER]
    means = {name: rest for name, *rest in summaries(measurements)}
    for name, cases in merged(measurements).items():
        for index, (case, results) in enumerate(cases.items()):
            lines.append(["" if index else name, case, *case_cells(results, peaks)])
        if name in means:
            mean, target = means[name]
            if len(cases) > 1:
                lines.append(["", "geometric mean", "", "", f"{mean:.2f}×", "", ""])
            if target:
                lines[-1][5] = f"{target:g}×" + ("" if mean >= target else " (missed)")
    return markdown(lines)


def regressions(measurements, earlier, tolerance):
    """The cases where lucid takes more than `1 + tolerance` times as long as in an earlier run."""
    before, found = merged(earlier), []
    for name, cases in merged(measurements).items():
        for case, results in cases.items():
            if case in before[name]:
                now, then = results["lucid"]["seconds"], before[name][case]["lucid"]["seconds"]
                if now > then * (1 + tolerance):
                    found.append(
                        f"{name} {case}: slower, {duration(then)} then, {duration(now)} now"
                    )
    return found
