import pandas as pd
import pytest

from dre import InputError
from dre.tables import split_table

TABLE = pd.DataFrame(
    {
        "n": [1, 2, 3, 4],
        "net price": ["9,5", None, "10,5", "100,5"],
        "day": ["31/01/2024", "01/02/2024", "13/02/2024", "01/03/2024"],
        "set": ["train", "Train", "test", "TEST"],
        "town": ["Bonn", "Bonn", "Köln", "Köln"],
    }
)


@pytest.mark.parametrize("condition", ["N > 2", '"net price" > 10', "day >= '2024-02-02'", "Set", "town == 'Köln'"])
def test_conditions(condition):
    source, target = split_table(TABLE, condition)
    assert (source.n.tolist(), target.n.tolist()) == ([1, 2], [3, 4])


def test_a_column_that_only_names_the_sides_is_dropped():
    for condition, column in (("town = 'Köln'", "town"), ("set", "set")):
        assert [list(side) for side in split_table(TABLE, condition)] == [list(TABLE.drop(columns=column))] * 2


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("n > 9", "no target rows"),
        ("town", "Give a condition"),
        ("size > 1", "names no column"),
        ("n + 1", "not true or false"),
        ("town = Köln", "single quotes"),
        ("n > 1; select 1", "Cannot split"),
    ],
)
def test_refusals(condition, message):
    with pytest.raises(InputError, match=message):
        split_table(TABLE, condition)


def test_a_condition_cannot_read_files(tmp_path):
    (tmp_path / "other.csv").write_text("k\n1\n")
    with pytest.raises(InputError, match="disabled"):
        split_table(TABLE, f"n in (select k from read_csv('{tmp_path}/other.csv'))")
