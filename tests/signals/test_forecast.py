import pytest

from tests.support import ROOT, run_python


@pytest.mark.slow
def test_the_forecaster_beats_its_baselines(tmp_path):
    pytest.importorskip("statsmodels")
    code = f"import runpy; runpy.run_path({str(ROOT / 'examples/forecast.py')!r}, None, '__main__')"
    done = run_python(code, cwd=tmp_path, MPLBACKEND="agg")
    assert done.returncode == 0, done.stderr
    scores = {row.split()[0]: float(row.split()[1]) for row in done.stdout.splitlines()[2:5]}
    assert scores["GRU"] < min(scores["persistence"], scores["climatology"])
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
