import signal

import pytest

from ddcopt.methods import checkpoints
from ddcopt.methods.checkpoints import stoppable


@pytest.mark.parametrize(("stop", "last_saved"), [(signal.SIGINT, (1, False)), (signal.SIGTERM, (2, True))])
def test_a_stop_ends_the_block_and_a_termination_is_passed_on_after_saving(stop, last_saved):
    rows = []
    saved = []
    passed_on = []
    previous = signal.signal(signal.SIGTERM, lambda *_: passed_on.append(saved[-1]))
    try:
        with stoppable(lambda interrupted: (len(rows), interrupted), saved.append) as work:
            rows.append("first")
            work.note_change()
            rows.append("second")
            signal.raise_signal(stop)
            rows.append("never")
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert (work.final, saved[-1]) == ((2, True), last_saved)
    assert passed_on == ([last_saved] if stop == signal.SIGTERM else [])


@pytest.mark.parametrize("has_changed", [True, False])
def test_an_error_saves_what_is_new_and_otherwise_leaves_an_older_file_alone(monkeypatch, has_changed):
    monkeypatch.setattr(checkpoints, "_FREE_SECONDS", -1e6)
    saved = []
    with pytest.raises(KeyError), stoppable(lambda interrupted: "table", saved.append) as work:
        if has_changed:
            work.note_change()
        assert not saved
        raise KeyError
    assert saved == (["table"] if has_changed else [])
