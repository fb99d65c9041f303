"""Processes that may outlive those that started them: how to know one again, and end it with all its children."""

import os
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from scm_cli.runs.jobs import STARTED, read_json


def identity() -> dict[str, Any]:
    """Of this process. An id alone may be another's after a while, or on another machine."""
    return {"host": socket.gethostname(), "pid": os.getpid(), "created": psutil.Process().create_time()}


def is_local(record: Mapping[str, Any]) -> bool:
    return record.get("host") == socket.gethostname()


def is_alive(record: Mapping[str, Any]) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(record["pid"])
        return abs(process.create_time() - record["created"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    return False


def family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def memory_of(pid: int) -> int:
    total = 0
    for member in family(pid):
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def kill_family(pid: int) -> None:
    """The tree has children that started sessions of their own; the group has those whose parent is gone."""
    members = family(pid)
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    for member in members:
        with suppress(psutil.Error):
            member.kill()


def end_fit(folder: Path) -> bool:
    """End whatever on this machine was left fitting in the folder, and say whether there was any."""
    record = read_json(folder / STARTED)
    if not record or not is_local(record) or record["folder"] != str(folder.resolve()):
        return False
    # The worker may be gone while the engine that it started runs on.
    leftovers = [record["pid"]] if is_alive(record) and record["pid"] != os.getpid() else []
    for process in psutil.process_iter() if hasattr(os, "getpgid") else ():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == record["pid"] and Path(process.cwd()).is_relative_to(record["folder"]):
                leftovers.append(process.pid)
    for pid in leftovers:
        kill_family(pid)
    (folder / STARTED).unlink(missing_ok=True)
    return bool(leftovers)
