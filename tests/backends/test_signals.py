import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ddcopt.backends.signals import stop_signals

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def usual_handlers():
    """The tests may have been started in the background or under nohup."""
    usual = [signal.default_int_handler, signal.SIG_DFL, signal.SIG_DFL]
    before = list(map(signal.signal, SIGNALS, usual))
    yield
    list(map(signal.signal, SIGNALS, before))


@pytest.mark.parametrize("number", SIGNALS)
def test_each_signal_raises_and_the_handlers_come_back(number):
    before = list(map(signal.getsignal, SIGNALS))
    with pytest.raises(KeyboardInterrupt), stop_signals() as stop:
        signal.raise_signal(number)
    assert stop.signal == number
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_the_innermost_block_decides_and_all_share_the_request():
    calls = []
    with stop_signals() as stop:
        with stop_signals(lambda: calls.append("first")):
            signal.raise_signal(signal.SIGTERM)
        with stop_signals(lambda: calls.append("entered after the signal")):
            signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
    with stop_signals(lambda: calls.append("a new call")) as later:
        pass
    assert calls == ["first", "entered after the signal"]
    assert (stop.signal, later.signal) == (signal.SIGTERM, None)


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
    assert calls == ["the caller's", "ours"]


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
