import pytest

import ddcopt
from ddcopt.catalog import load_all
from tests.support.studies import five, three


def test_a_file_comes_before_a_bundled_name(empty_library):
    three().write("five")
    assert ddcopt.load("five").digest == three().digest


def test_suites_names_and_files_give_each_instance_once(empty_library):
    five().write("copy.json")
    assert [instance.name for instance in load_all(["pair", "five", "copy.json"])] == ["five", "three"]


def test_different_instances_of_one_name_stay_apart():
    assert [each.name for each in load_all([five(), three().replace(name="five")])] == ["five", "five (2)"]


@pytest.mark.parametrize(
    ("name", "message"), [("fiev", "did you mean 'five'"), ("pair", "is a suite"), ("library", "is a folder")]
)
def test_what_is_no_instance_is_explained(empty_library, name, message):
    with pytest.raises(ddcopt.InputError, match=message):
        ddcopt.load(name)
