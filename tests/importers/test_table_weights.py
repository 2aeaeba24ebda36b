"""The `weight` column, and the ranks that must not pass for it."""

import pandas as pd
import pytest

import ddcopt
from ddcopt.errors import InputError

SITE = ddcopt.Datacenter(pools=[ddcopt.Pool(name="host", kind="cpu", capacity=1)])


def imported(title, cells, **options):
    frame = pd.DataFrame({"name": ["a", "b", "c"], "work": 5, "cpu": 1, title: cells})
    return ddcopt.import_table(frame, SITE, **options)


def weights(instance):
    return [job.weight for job in instance.jobs]


@pytest.mark.parametrize("title", ["weight", "Job Weight"])
def test_weights_are_read_and_an_empty_cell_is_one(title):
    assert weights(imported(title, [3, None, 0])) == [3, 1, 0]


@pytest.mark.parametrize("title", ["priority", "Prio", "nice", "QOS", "importance"])
def test_a_rank_is_a_weight_only_on_request(title):
    instance = imported(title, [3, 2, 1])
    assert weights(instance) == [1, 1, 1]
    assert "--column weight=" in str(instance.meta["import"])
    assert weights(imported(title, [3, 2, 1], columns={"weight": title})) == [3, 2, 1]


def test_fractions_are_refused_until_a_unit_makes_them_whole():
    with pytest.raises(InputError, match="whole number; --unit weight="):
        imported("weight", [0.5, 1, 2.5])
    assert weights(imported("weight", [0.5, 1, 2.5], units={"weight": 10})) == [5, 10, 25]
    assert weights(imported("weight", [0.5, None, 2.5], units={"weight": 10})) == [5, 10, 25]
