"""Running a host in the user's terminal, as if nothing stood between them."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from mcp_context.errors import InputError

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGTSTP")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", *_FROM_THE_KEYBOARD)


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it. The handlers stay, so a late signal cuts no report short."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        # The terminal signals the host too, and a second interrupt would make it quit.
        elif child.returncode is None and not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _has_keyboard()):
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    for name in _PASSED_ON:
        # One that is ignored, as under nohup, stays so for the host.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), pass_on)
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from None
    for number in early:
        child.send_signal(number)
    if sys.platform == "win32":
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if _has_keyboard():  # the shell gets its terminal back only once we have stopped too
            os.kill(os.getpid(), signal.SIGSTOP)
            os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def exit_like(status: int) -> NoReturn:
    """A shell tells a program that a signal ended from one that exited, and stops a loop only for the first."""
    if status < 0:
        sys.stderr.flush()
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _has_keyboard() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
