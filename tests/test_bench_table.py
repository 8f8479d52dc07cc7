"""The arithmetic of the benchmark's table, on made-up times."""

import pytest

from bench import publish, table


def entry(label, case, seconds, values=(1.0, 2.0)):
    row = {"name": "work", "target": 3, "peers": ["torch", "torch:fused"], "also": []}
    return {
        "row": row,
        "case": case,
        "label": label,
        "seconds": seconds,
        "values": [values],
        "tolerance": 1e-3,
        "flops": 50,
        "traffic": None,
    }


RUN = [
    *(entry("lucid", "a", seconds) for seconds in (1, 9, 0.5)),
    entry("torch", "a", 8),
    entry("torch:fused", "a", 4),
    entry("lucid", "b", 2),
    entry("torch", "b", 2, values=(1.0, 2.1)),
]


def test_ratio_is_the_geometric_mean_of_medians_against_the_best_peer():
    assert table.summaries(RUN) == [("work", 2, 3)]
    text = table.render(RUN, {"flops": 100})
    assert all(part in text for part in ("4 s (torch:fused)", "3× (missed)", "50% of FMA peak"))


def test_different_values_are_reported():
    assert table.disagreements(RUN) == ["work b: lucid and torch compute different values"]


def test_only_slowdowns_beyond_the_tolerance_are_regressions():
    later = [entry("lucid", "a", 1.2), entry("lucid", "b", 3), entry("lucid", "new", 5)]
    assert table.regressions(later, RUN, 0.25) == ["work b: slower, 2 s then, 3 s now"]


def test_a_ratio_beside_the_peers_can_have_a_target():
    row = {**RUN[0]["row"], "also": ["lucid:float32"], "also_target": 1.5}
    run = [
        {**entry(label, "a", t), "row": row} for label, t in [("lucid", 4), ("lucid:float32", 5)]
    ]
    assert "1.25× lucid:float32 (target 1.5×, missed)" in table.render(run, {"flops": 100})


def test_publishing_shows_the_headlines_and_the_rows_that_lose(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")

    def row(name, ours):
        times = [("lucid", ours), ("torch", 2)]
        return [{**entry(x, "a", t), "row": {**RUN[0]["row"], "name": name}} for x, t in times]

    measurements = [*RUN, *row("quick", 1), *row("slow", 4)]
    run = {"machine": "A CPU", "peaks": {"flops": 100}, "measurements": measurements}
    page = tmp_path / "docs" / "performance.md"
    for folder in ("docs", "bench"):
        (tmp_path / folder).mkdir()
    page.write_text("Before\n\n| Work | Old |\n| - | - |\n| stale | 9× |\n\nAfter\n", "utf-8")
    with pytest.raises(ValueError, match="every headline"):
        publish.publish(run, tmp_path)

    monkeypatch.setattr(publish, "HEADLINES", {"work": "Real work"})
    publish.publish(run, tmp_path)
    lines = [" ".join(line.split()) for line in page.read_text("utf-8").splitlines()]
    assert lines[4:] == [
        "| Real work | PyTorch | 2.00× | 2 | 1.00× | 4.0× |",
        "| slow | PyTorch | 0.50× | 1 | | |",
        "",
        "After",
    ]
    assert "quick" in (tmp_path / "bench" / "results.md").read_text("utf-8")
