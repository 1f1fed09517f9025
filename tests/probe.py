"""A plugin that costs next to nothing, and misbehaves on request. Tests copy it to configs/."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simstudy.errors import FitError
from simstudy.methods.base import IndividualMethod
from simstudy.methods.effects import Effects


@dataclass(frozen=True)
class Probe(IndividualMethod):
    """Does `act` in the replications `at`, unless the project's folder holds a file `mended`."""

    project: str
    act: str = "nothing"
    at: tuple[int, ...] = ()
    pause: float = 0.0
    noise: float = 0.1

    def effects(self, cohort, estimand, context):
        replication = context.key[-1]
        with open(Path(self.project, "fits.log"), "a") as log:
            log.write(f"{context.method} {replication} {os.getpid()}\n")
        time.sleep(self.pause)
        if replication in self.at and not Path(self.project, "mended").exists():
            getattr(self, self.act)()
        # It draws from its own stream, and from the global one as careless libraries do.
        effect = cohort.time.mean() + self.noise * (context.rng().normal() + np.random.normal())
        control, treated = np.zeros(len(cohort)), np.full(len(cohort), effect)
        return Effects(control, treated, treated - 1, treated + 1)

    def nothing(self):
        pass

    def refuse(self):
        raise FitError("too few events")

    def divide(self):
        return 1 / 0

    def allocate(self):
        np.empty(2**50)

    def crash(self):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)

    def be_killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def quit(self):
        os._exit(1)

    def chatter(self):
        print("Timeout!", sys.stdin.read())
        os.write(1, b"Timeout!\n")
        warnings.warn("slow to converge \udc80", stacklevel=1)

    def use_a_pool(self):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply_async(time.sleep, [600])
            time.sleep(0.1)

    def hang(self):
        """Start a child, and then sleep in C code that keeps the interpreter to itself."""
        child = subprocess.Popen(["sleep", "600"])
        with open(Path(self.project, "hanging"), "a") as file:
            file.write(f"{os.getpid()} {child.pid}\n")
        while True:
            ctypes.PyDLL(None).sleep(600)

    def kill_parent(self):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)
