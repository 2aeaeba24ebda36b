import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ddcopt.backends.signals import stop_signals
from tests.support.studies import running

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def usual_handlers():
    """The tests may have been started in the background or under nohup."""
    usual = [signal.default_int_handler, signal.SIG_DFL, signal.SIG_DFL]
    before = list(map(signal.signal, SIGNALS, usual))
    yield
    list(map(signal.signal, SIGNALS, before))


@pytest.fixture
def passed_on():
    """The terminations that reached the caller's own handler, without which they would end the tests."""
    numbers = []
    for number in SIGNALS[1:]:
        signal.signal(number, lambda number, _: numbers.append(number))
    return numbers


@pytest.mark.parametrize("number", SIGNALS)
def test_each_signal_raises_and_the_handlers_come_back(number, passed_on):
    before = list(map(signal.getsignal, SIGNALS))
    with pytest.raises(KeyboardInterrupt), stop_signals() as stop:
        signal.raise_signal(number)
    assert stop.signal == number
    assert list(map(signal.getsignal, SIGNALS)) == before
    assert passed_on == ([] if number == signal.SIGINT else [number])


def test_the_innermost_block_decides_and_the_outermost_passes_the_signal_on(passed_on):
    calls = []
    with stop_signals() as stop:
        with stop_signals(lambda: calls.append("first")):
            signal.raise_signal(signal.SIGTERM)
        with stop_signals(lambda: calls.append("entered after the signal")):
            signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
        assert passed_on == []
    with stop_signals(lambda: calls.append("a new call")) as later:
        pass
    assert calls == ["first", "entered after the signal"]
    assert (stop.signal, later.signal, passed_on) == (signal.SIGTERM, None, [signal.SIGTERM])


def test_a_termination_after_ctrl_c_is_passed_on_too(passed_on):
    with stop_signals(lambda: None):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
    assert passed_on == [signal.SIGTERM]


def test_what_was_printed_and_a_pending_error_are_not_lost_with_the_process():
    script = """if True:
        import signal
        from ddcopt.backends.signals import stop_signals
        print("an earlier result")
        with stop_signals(lambda: None):
            signal.raise_signal(signal.SIGTERM)
            raise ValueError("saved as " + "rescued.json")
    """
    with running("-E", "-c", script) as process:
        printed, complaint = process.communicate(timeout=180)
    assert (process.returncode, printed) == (-signal.SIGTERM, "an earlier result\n")
    assert "saved as rescued.json" in complaint


def test_a_process_that_is_immune_to_the_default_action_exits(monkeypatch):
    with pytest.raises(SystemExit, match="143"), stop_signals(lambda: None):
        signal.raise_signal(signal.SIGTERM)
        monkeypatch.setattr(signal, "raise_signal", lambda _: None)


def test_a_second_ctrl_c_raises():
    with stop_signals(lambda: None):
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_nohup_and_the_callers_own_handler_are_respected():
    calls = []
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: calls.append("the caller's"))
    with stop_signals(lambda: calls.append("ours")) as stop:
        signal.raise_signal(signal.SIGHUP)
        assert stop.signal is None
        signal.raise_signal(signal.SIGTERM)
    assert calls == ["ours", "the caller's"]


def test_another_thread_installs_nothing():
    def handler_within():
        with stop_signals():
            return signal.getsignal(signal.SIGTERM)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(handler_within).result() == signal.SIG_DFL


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_worker_of_multiprocessing_can_still_be_terminated():
    def work():
        with stop_signals(lambda: None):
            signal.raise_signal(signal.SIGTERM)

    with stop_signals(lambda: None):
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    assert worker.exitcode == -signal.SIGTERM
