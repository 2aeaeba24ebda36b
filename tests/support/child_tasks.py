"""Tasks for the tests of the child process."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time

from ddcopt.errors import InputError


def tell_pid(task, send):
    print("what a solver prints", flush=True)
    send(os.getpid())


def hang(task, send):
    send(os.getpid())
    time.sleep(3600)


def chatter(task, send):
    while True:
        send(os.getpid())


def crash(task, send):
    print("earlier\nits last words", file=sys.stderr, flush=True)
    os._exit(7)


def refuse(task, send):
    raise InputError(task)


def start_a_program_and_hold_the_interpreter(task, send):
    program = subprocess.Popen(["sleep", "3600"])
    send(f"{os.getpid()} {program.pid} {tempfile.gettempdir()}")
    ctypes.PyDLL(None).sleep(3600)  # no other thread of Python runs meanwhile


def fork_and_crash(task, send):
    if os.fork() == 0:
        time.sleep(3600)
    ctypes.string_at(0)


def signal_itself(task, send):
    os.kill(os.getpid(), task)
    send(os.environ["FOR_THE_CHILD"])
