import pytest

from ddcopt import InputError
from ddcopt.files import atomic_path, write_text


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_missing_folders_are_made_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "new" / "a.txt")
    write_text(tmp_path / "link", "é")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "new" / "a.txt").read_bytes() == "é".encode()


def test_a_folder_cannot_be_written_over(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="folder: cannot write"):
        write_text(tmp_path / "folder", "text")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
