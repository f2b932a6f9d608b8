"""Running ucurve in a process of its own, to signal or kill it. Forking one that is already loaded saves seconds."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


def listen_to(terminal):
    sys.stdin = Path(terminal).open()  # noqa: SIM115


def _main(arguments, folder, environment, log, prepare):
    from harness.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with it ignored.
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    if prepare:
        prepare()
    sys.argv = ["ucurve", *arguments]
    main()


class Process:
    """`prepare` runs in the new process, before the command."""

    def __init__(self, line, prepare=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        arguments = line.split(), Path.cwd(), dict(os.environ), self._log.name, prepare
        self._process = _CONTEXT.Process(target=_main, args=arguments)
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._log.close()

    @property
    def text(self):
        return Path(self._log.name).read_text()

    def send(self, number):
        if self._process.exitcode is None:
            os.kill(self._process.pid, number)

    def wait(self):
        self._process.join(120)
        assert self._process.exitcode is not None, self.text
        return self._process.exitcode

    def wait_until(self, condition):
        while not condition():
            assert self._process.is_alive(), self.text
            time.sleep(0.01)
