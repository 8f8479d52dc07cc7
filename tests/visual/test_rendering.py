"""Real Mermaid in Chromium. Set MERMAID_JS to the path of mermaid.min.js to run this."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from lucid import nn
from lucid.visual import build_module_mermaid_chart, build_tensor_mermaid_chart
from tests.support import leaf

MERMAID, CHROMIUM = os.environ.get("MERMAID_JS"), shutil.which("chromium")
pytestmark = pytest.mark.skipif(not (MERMAID and CHROMIUM), reason="needs MERMAID_JS and chromium")

NAMES = [
    *('a"b', "it's", "a|b]-->c[", "end", "direction RL", "style a:#f;", "a\\nb", "名前", "ﬂ°°35¶ß"),
    *("<b>a</b>", "&amp;", "#quot;", "$$a^2$$", "fa:fa-car", '%%{init: {"theme": "dark"}}%%'),
    *("`a`", "**a**", "_a_", "~~a~~", "[a](b)", "1) a", "- a", "# a", "    a"),
]
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--virtual-time-budget=20000", "--dump-dom"),
]
PAGE = """<meta charset="utf-8"><div id="picture"></div><pre id="texts"></pre>
<script src="mermaid.js"></script><script src="chart.js"></script>
<script>
mermaid.render("chart", source).then(({svg}) => {
    picture.innerHTML = svg;
    return [...picture.querySelectorAll("g.node, g.cluster")].map(each => each.textContent);
}).catch(error => [String(error)]).then(found => { texts.textContent = JSON.stringify(found); });
</script>"""


def drawn_texts(chart, folder):
    """The text of each node and frame, without white space, where lines may have been broken."""
    shutil.copy(MERMAID, folder / "mermaid.js")
    (folder / "chart.js").write_text(f"const source = {json.dumps(chart)};")
    (folder / "page.html").write_text(PAGE)
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, (folder / "page.html").as_uri()], capture_output=True, check=True, timeout=120
    )
    found = re.search(r'<pre id="texts">(.*?)</pre>', done.stdout.decode(), re.S)[1]
    return {"".join(text.split()) for text in json.loads(html.unescape(found))}


def test_names_of_nodes_and_frames_stay_text(tmp_path):
    model = nn.Sequential({name: nn.Sequential({name: nn.ReLU()}) for name in NAMES})
    chart = build_module_mermaid_chart(model, (1,), collapse_repeats=False)
    labels = {"".join(name.split()) + kind for name in NAMES for kind in ("ReLU", "(Sequential)")}
    assert drawn_texts(chart, tmp_path) == {"input", "output", *labels}


def test_title_stays_text(tmp_path):
    title = " ".join(["www.a.b", *NAMES])
    chart = build_tensor_mermaid_chart(leaf([1.0]).exp(), title=title)
    assert drawn_texts(chart, tmp_path) == {"".join(title.split()), "Tensor(1,)float64", "exp(1,)"}
