"""Tasks for the tests of the child process."""

import os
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
    os._exit(7)


def refuse(task, send):
    raise InputError(task)
