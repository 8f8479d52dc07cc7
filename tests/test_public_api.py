"""Every public name is described, is in the reference, and stays as it was released."""

import pytest

import lucid
from tools.api import names, record, reference


def undocumented():
    return [
        entry.name
        for entry in names.everything()
        if not (entry.doc or entry.is_constant or entry.short_name.startswith("_"))
    ]


def test_every_public_name_has_a_docstring():
    assert undocumented() == []
    assert [module.__name__ for module in names.modules() if not module.__doc__] == []


def test_a_missing_docstring_is_noticed(monkeypatch):
    for value in (lucid.exp, lucid.Tensor.exp, lucid.nn.Linear):
        monkeypatch.setattr(value, "__doc__", None)
    assert set(undocumented()) == {"lucid.exp", "lucid.Tensor.exp", "lucid.nn.Linear"}


def test_the_reference_lists_arguments_one_by_one():
    page = "".join(reference.pages().values())
    assert "Args:\n\n- `bucket_cap_mb`: gradients" in page
    assert "Args:\n    " not in page


def test_no_recorded_name_has_gone_or_changed():
    recorded = record.RECORD.read_text(encoding="utf-8")
    assert "\nlucid.Tensor.backward(" in recorded
    assert list(record.breaks(recorded)) == []


def test_breaks_are_described():
    lines = ["lucid.exp(x, /)", "lucid.nn.ReLU.eval()", "lucid.Tensor.view()", "lucid.exp(a, b, /)"]
    assert list(record.breaks("\n".join(lines))) == [
        "lucid.Tensor.view is gone",
        "lucid.exp(a, b, /) has become lucid.exp(a, /)",
    ]


@pytest.mark.parametrize(
    ("recorded", "current"),
    [
        ("", ""),
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)"),
        ("(a)", "(a=0)"),
        ("(a, /)", "(renamed)"),
        ("(a, *, b=1, c=2)", "(a, c=2, *, b=1)"),
        ("(*args, **options)", "(*sizes, flag=False, **kwargs)"),
    ],
)
def test_additions_are_compatible(recorded, current):
    assert record.is_compatible(recorded, current)


@pytest.mark.parametrize(
    ("recorded", "current"),
    [
        ("", "()"),
        ("()", ""),
        ("(a, b=1)", "(a)"),
        ("(a)", "(renamed)"),
        ("(a, b)", "(b, a)"),
        ("(a, b=1)", "(a, new=0, b=1)"),
        ("(a=1)", "(a=2)"),
        ("(a=None)", "(a)"),
        ("(a)", "(a, b)"),
        ("(a)", "(a, *, b)"),
        ("(a)", "(a, /)"),
        ("(a)", "(*, a)"),
        ("(*args)", "()"),
        ("(*args)", "(a=0, *args)"),
        ("(**kwargs)", "()"),
    ],
)
def test_other_changes_are_not(recorded, current):
    assert not record.is_compatible(recorded, current)
