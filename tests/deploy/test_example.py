import re

import pytest

from tests.support import ROOT, run_python


@pytest.mark.download
@pytest.mark.slow
def test_int8_keeps_what_the_published_models_know():
    pytest.importorskip("tokenizers")
    script = str(ROOT / "examples/frozen_language_models.py")
    code = f"""
        import runpy, sys
        sys.argv[1:] = ["--tokens", "8", "--windows", "2"]
        runpy.run_path({script!r}, None, "__main__")
    """
    done = run_python(code)
    assert done.returncode == 0, done.stderr
    before, after = map(float, re.search(r"(\S+) in float32, (\S+) in int8", done.stdout).groups())
    assert after < 1.02 * before < 40
    assert re.search(r"A cat is asleep.* The kitten naps", done.stdout)
    assert float(done.stdout.split()[-1]) > 0.998
