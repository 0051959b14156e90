"""Running commands under faults: killed, out of disk, without rights, without a network.

Each run is a fork of one warm process, so it costs no imports, and a crash or a hang takes nothing else down.
"""

import contextlib
import ctypes
import errno
import functools
import os
import platform
import resource
import signal
import socket
import struct
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

CPU_LIMIT_S, STALL_LIMIT_S, MEMORY_LIMIT_BYTES = 20, 300, 4 << 30
_FILE_EVENTS = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "fcntl.flock", "shutil.rmtree", "sqlite3.connect"}
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}


@dataclass(frozen=True)
class Run:
    """`commands` make a pipe: each reads what the one before it printed, and the first reads `stdin`."""

    folder: Path
    commands: tuple[str, ...]
    stdin: bytes = b""
    kill_at_event: int | None = None  # of those that change a folder
    kill_at_cpu_s: float | None = None
    file_limit_bytes: int | None = None
    unprivileged: bool = False


@dataclass(frozen=True)
class Outcome:
    status: int  # negative for a signal
    stdout: str
    stderr: str
    events: int
    cpu_s: float

    @property
    def is_orderly(self):
        """Whether it succeeded, or failed with a message that cdtools meant to give."""
        unmeant = any(text in self.stderr for text in ("Traceback", "a fault in cdtools", "panicked"))
        return not unmeant and (self.status == 0 or (self.status == 1 and "cdtools " in self.stderr))


def warm_up():
    """Import, in the process that is forked, all that a run would."""
    import laspy  # noqa: F401
    import pyproj  # noqa: F401
    from scenes import tiny_surveys

    from cdtools.core import runtime

    runtime.onnxruntime()
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
        _command().main(
            ["detect", *map(str, tiny_surveys(Path(folder))), "-qo", f"{folder}/out", "--model", "rules"],
            standalone_mode=False,
        )


def together(*runs):
    """Start some runs at once, and wait for them."""
    started = []
    for run in runs:
        streams = [os.pipe() for _ in range(3)]  # pipes, which a limit on files does not touch
        if not (child := os.fork()):
            _be(run, *(theirs for _, theirs in streams))
        for _, theirs in streams:
            os.close(theirs)
        started.append((child, [ours for ours, _ in streams]))
    return [_outcome(*each) for each in started]


def _outcome(child, streams):
    texts = []
    for stream in streams:
        with open(stream, errors="replace") as file:
            texts.append(file.read())
    _, status, usage = os.wait4(child, 0)
    stderr, stdout, events = texts
    return Outcome(os.waitstatus_to_exitcode(status), stdout, stderr, len(events), usage.ru_utime + usage.ru_stime)


def _be(run, stderr, stdout, tally):
    status = 70
    try:
        os.dup2(stderr, 2)
        os.chdir(run.folder)
        tempfile.tempdir = str(run.folder)  # what a kill leaves there goes with the test's folder
        _handicap(run, tally)
        sys.stdin, printed = open(0, closefd=False), run.stdin  # noqa: SIM115
        for command in run.commands:
            status, printed = _call(command.split(), printed)
            if status:
                break
        os.write(stdout, printed)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _call(arguments, given):
    with tempfile.TemporaryFile() as stdin:
        os.write(stdin.fileno(), given)
        stdin.seek(0)
        os.dup2(stdin.fileno(), 0)
    ours, theirs = os.pipe()
    os.dup2(theirs, 1)
    os.set_blocking(ours, False)
    try:
        _command().main(arguments, "cdtools")
    except SystemExit as end:
        return end.code, open(ours, "rb").read() or b""


@functools.cache
def _command():
    from typer.main import get_command

    from cdtools.cli import application

    return get_command(application())


def _handicap(run, tally):
    events = 0

    def count(event, _):
        nonlocal events
        if event in _FILE_EVENTS:
            if events == run.kill_at_event:
                os.kill(os.getpid(), signal.SIGKILL)
            events += 1
            os.write(tally, b".")

    sys.addaudithook(count)
    # Both signals end a process on the spot, as SIGKILL does. Counted in CPU time, a busy machine changes nothing.
    signal.setitimer(signal.ITIMER_PROF, run.kill_at_cpu_s or CPU_LIMIT_S)
    signal.alarm(STALL_LIMIT_S)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES,) * 2)
    if run.file_limit_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (run.file_limit_bytes,) * 2)
    if run.unprivileged:  # root writes anywhere until it gives up its capabilities
        assert ctypes.CDLL(None).capset(struct.pack("Ii", 0x20080522, 0), bytes(24)) == 0
    cut_off_the_network()


def cut_off_the_network():
    """From now on Linux kills this process, or any that it starts, with SIGSYS if it asks for an IPv4 socket.

    Two sorts are only refused, since libraries ask for them with no wish to connect: urllib3 to see whether there is
    IPv6, and libuuid (a datagram socket with no flags, unlike the resolver's) to read the machine's own address.
    """
    load, equals, verdict = 0x20, 0x15, 0x06
    program = [  # after `equals`: how many lines to skip if it does, and if it does not
        (load, 0, 0, 0),  # the call's number
        (equals, 0, 7, _SOCKET_CALL[platform.machine()]),
        (load, 0, 0, 16),  # its first argument
        (equals, 4, 0, socket.AF_INET6),
        (equals, 0, 4, socket.AF_INET),
        (load, 0, 0, 24),  # its second
        (equals, 1, 0, socket.SOCK_DGRAM),
        (verdict, 0, 0, 0x80000000),  # kill
        (verdict, 0, 0, 0x00050000 | errno.EAFNOSUPPORT),
        (verdict, 0, 0, 0x7FFF0000),  # allow
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(seccomp, ctypes.c_ulong(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0
