import codecs
import re

import pytest

import lucid
from lucid import demo
from tests.support import run_python

LINES = [f"{a} and {b} café" for a in ("red", "green", "blue", "grey") for b in range(12)]


def held_out_loss(output):
    return float(re.search(r"^held-out loss: (\S+) bits per character$", output, re.M)[1])


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n".join(LINES), encoding="utf-8")
    return str(path)


def test_demo_learns_and_saves_from_any_folder(tmp_path, text):
    arguments = ["demo", "--text", text, "--epochs", "12", "--save", "model.safetensors"]
    code = f"""
        import runpy, sys
        sys.argv = {arguments!r}
        runpy.run_module("lucid.demo", run_name="__main__")
    """
    done = run_python(code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "characters per second" in done.stdout
    assert held_out_loss(done.stdout) < 1
    saved = lucid.load(tmp_path / "model.safetensors")
    alphabet = "".join(map(chr, saved.pop("alphabet")))
    assert set(alphabet) == set("\n".join(LINES))
    demo.CharacterModel(len(alphabet)).load_state_dict(saved)


def test_seed_decides_the_result(text, capsys):
    def result(seed):
        demo.main(["--text", text, "--epochs", "1", "--seed", seed])
        return capsys.readouterr().out.partition("sample:")[2]

    assert result("1") == result("1") != result("2")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")]
    + [(codecs.BOM_UTF16_BE, "utf-16-be")],
)
def test_text_reads_the_same_however_it_was_saved(tmp_path, newline, mark, encoding):
    path = tmp_path / "text.txt"
    path.write_bytes(mark + newline.join(LINES + LINES[:3]).encode(encoding))
    assert demo.read_lines(path) == LINES


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "A informação não está disponível.\nO coração é você, irmão."),
        ("cp1252", "José\nZoë\nRenée\nSøren\nFrançois\nBjörn"),
        ("cp1251", "Сегодня хорошая погода.\nЗавтра мы поедем в город."),
        ("shift_jis", "今日は天気がいいですね。\n明日は東京へ行きます。"),
        ("utf-8", "# coding: latin-1\ncafé au lait"),
    ],
)
def test_other_languages_keep_their_letters(tmp_path, encoding, text):
    (tmp_path / "text.txt").write_text(text, encoding)
    assert demo.read_lines(tmp_path / "text.txt") == text.split("\n")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1250", "Děti běží přes louku.\nVečer čtu."), ("cp1254", "Akşam oldu.\nYağmur yağıyor.")],
)
def test_a_guessed_code_page_is_named_and_can_be_overruled(tmp_path, capsys, encoding, text):
    path, saved = tmp_path / "text.txt", tmp_path / "model.safetensors"
    path.write_text(text, encoding)
    demo.read_lines(path)
    assert "if that is wrong, pass --encoding" in capsys.readouterr().out
    demo.main(["--text", str(path), "--encoding", encoding, "--epochs", "0", "--save", str(saved)])
    assert set(map(chr, lucid.load(saved)["alphabet"])) == set(text)
    for wrong, reason in ("utf-8", "can't decode"), ("cp99999", "unknown encoding"):
        with pytest.raises(SystemExit, match=reason):
            demo.main(["--text", str(path), "--encoding", wrong])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        (b"", "has 0"),
        (b"\xef\xbb\xbf\r\n \r\n", "has 0"),
        (b"one line\none line\n", "has 1"),
        (bytes(range(256)) * 3 + bytes(9), "not text"),
        (bytes(100), "not text"),
    ],
)
def test_unusable_text_gets_a_one_line_error(tmp_path, content, reason):
    path = tmp_path / "text.txt"
    if content is not None:
        path.write_bytes(content)
    message = rf"\Aerror: cannot read {re.escape(str(path))}: .*{reason}.*\Z"
    with pytest.raises(SystemExit, match=message):
        demo.main(["--text", str(path)])


def test_missing_folder_is_refused_before_training(tmp_path, capsys):
    with pytest.raises(SystemExit, match="--save must name a file"):
        demo.main(["--save", str(tmp_path / "absent" / "model.safetensors")])
    assert capsys.readouterr().out == ""


def test_default_text_is_pythons_manual():
    assert len(demo.read_lines(None)) > 5000
