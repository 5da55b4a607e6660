"""A scratch folder and the processes, ports, mounts and log lines that belong to it."""

import contextlib
import functools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

PROGRAMS = Path(__file__).resolve().parent / "programs"
STARTUP_SECONDS = 60

stopping = threading.Event()
"""Set on Ctrl-C. Every wait goes through `pause`, so each stack then unwinds and cleans up by itself."""

_ports = iter(random.sample(range(20000, 30000), 10000))


class LabError(Exception):
    """A recording can't be made, or wouldn't show what its label says."""


class LogLine(NamedTuple):
    ts: float
    service: str
    line: str


def pause(seconds: float) -> None:
    if stopping.wait(max(seconds, 0)):
        raise LabError("interrupted")


def find_program(name: str) -> Path | None:
    """Debian keeps servers outside an ordinary user's PATH."""
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*postgres, *os.get_exec_path(), "/usr/sbin", "/sbin"]))
    return Path(found) if found else None


def program(name: str) -> Path:
    if found := find_program(name):
        return found
    raise LabError(f"{name} is not installed")


def free_port() -> int:
    """Below the ephemeral range and never given twice, so nothing takes over the port of a killed service."""
    for port in _ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise LabError("no free port is left")


def run(name: str, *arguments: str | Path, user: str | None = None) -> None:
    done = subprocess.run(
        [program(name), *arguments], user=user, cwd="/", capture_output=True, text=True, check=False, process_group=0
    )
    if done.returncode:
        raise LabError(f"{name} failed: {done.stdout}{done.stderr}")


class Stack:
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = Path(tempfile.mkdtemp(prefix="shop-"))
        cleanup.callback(shutil.rmtree, self.folder)
        self.folder.chmod(0o755)  # PostgreSQL runs as another user when the lab runs as root.
        for name in ("bin", "outside", "switches"):
            (self.folder / name).mkdir()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.logs: list[LogLine] = []
        self.outsiders: set[str] = set()
        self._supervised: set[str] = set()
        self._starters: dict[str, Callable[[], None]] = {}

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def switch_on(self, name: str) -> None:
        """Wakes a bug that sleeps in one of the programs, without a trace in its logs or metrics."""
        (self.folder / "switches" / name).touch()

    def start(
        self,
        name: str,
        executable: Path,
        *arguments: str | Path,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stop_with: signal.Signals = signal.SIGKILL,
        outsider: bool = False,
    ) -> None:
        """Runs a program through a link in bin/, which is how process-exporter finds and names it.

        An outsider stands for something on another machine: neither its process nor its log is recorded.
        """
        link = self.folder / ("outside" if outsider else "bin") / name
        if not link.is_symlink():
            link.symlink_to(executable)
        if outsider:
            self.outsiders.add(name)
        process = subprocess.Popen(
            [link, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath, "LANG": "C.UTF-8", **(env or {})},
            user=user,
            process_group=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.cleanup.callback(_end, process, stop_with)
        self.processes[name] = process
        self._starters[name] = functools.partial(
            self.start, name, executable, *arguments, env=env, user=user, stop_with=stop_with, outsider=outsider
        )
        threading.Thread(target=self._collect, args=(name, process.stdout), daemon=True).start()

    def start_python(self, name: str, script: str, env: Mapping[str, str], outsider: bool = False) -> None:
        # Under another name the interpreter no longer finds its virtual environment.
        python = {"PYTHONPATH": os.pathsep.join(sys.path[1:]), "PYTHONUNBUFFERED": "1"}
        env = {**python, "SWITCHES": str(self.folder / "switches"), **env}
        self.start(name, Path(sys.executable).resolve(), PROGRAMS / script, env=env, outsider=outsider)

    def kill(self, name: str) -> None:
        _end(self.processes.pop(name), signal.SIGKILL)

    def supervise(self, name: str) -> None:
        """From now on the process may die: `check_alive` starts it again, as a service manager would."""
        self._supervised.add(name)

    def refusing_port(self) -> int:
        """A port that is held, so that nothing else can listen on it, and that refuses every connection."""
        port = free_port()
        self.cleanup.enter_context(socket.socket()).bind(("127.0.0.1", port))
        return port

    def check_alive(self) -> None:
        """A death that no kind asked for would be a second, unlabelled fault."""
        for name, process in list(self.processes.items()):
            if process.poll() is None:
                continue
            if name not in self._supervised:
                raise LabError(f"{name} exited with {process.returncode}:\n{self._last_lines(name)}")
            self._starters[name]()

    def wait_until(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not is_ready():
            pause(0.1)
            self.check_alive()
            if time.monotonic() > deadline:
                raise LabError(f"{name} did not start:\n{self._last_lines(name)}")

    def wait_for_port(self, name: str, port: int) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until(name, listens)

    def wait_for_line(self, name: str, text: str) -> None:
        self.wait_until(name, lambda: any(log.service == name and text in log.line for log in self.logs))

    def mount_volume(self, name: str, mebibytes: int) -> Path:
        """A loop device, because writes to a tmpfs don't count as a process's disk writes."""
        image, mount_point = self.folder / f"{name}.img", self.folder / name
        with image.open("wb") as file:
            # Allocated now, or the filesystem that holds the image would fill along with the volume.
            os.posix_fallocate(file.fileno(), 0, mebibytes << 20)
        mount_point.mkdir()
        run("mkfs.ext4", "-q", "-m0", "-Enodiscard", image)
        run("mount", "-o", "loop", image, mount_point)
        self.cleanup.callback(run, "umount", "--lazy", mount_point)
        return mount_point

    def _collect(self, name: str, output: IO[bytes]) -> None:
        with output:
            for line in output:
                if text := line.decode(errors="replace").rstrip():
                    self.logs.append(LogLine(round(time.time(), 3), name, text))

    def _last_lines(self, name: str) -> str:
        return "\n".join([log.line for log in self.logs if log.service == name][-15:])


def _end(process: subprocess.Popen[bytes], first_signal: signal.Signals) -> None:
    for each in (first_signal, signal.SIGKILL):
        if process.poll() is None:  # Once it is reaped, its id may be someone else's.
            os.killpg(process.pid, each)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
