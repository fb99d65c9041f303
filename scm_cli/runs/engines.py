"""The programs that fit a control stream. Both leave NONMEM's files in the fit's folder."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from scm_cli.errors import InputError
from scm_cli.runs.jobs import LISTING, MODEL, Job


@dataclass(frozen=True)
class Engine:
    name: str
    """`builtin` or `nonmem`."""
    command: tuple[str, ...] = ()
    """NONMEM's script, then its options."""
    classical: bool = False
    """Whether the built-in estimator is to put FOCEI or Laplace in the place of EM and Bayesian estimation."""

    def __str__(self) -> str:
        return f"nonmem ({self.command[0]})" if self.command else "builtin (scmplus's own estimator, not NONMEM)"

    def job(self, folder: Path, checksum: str, tables: tuple[str, ...] = ()) -> Job:
        command = (self.command[0], MODEL, LISTING, *self.command[1:]) if self.command else ()
        return Job(folder, checksum, command, self.classical, tables)


def find_nmfe() -> str | None:
    """The newest `nmfe` in the first folder on PATH that has one."""
    for folder in os.get_exec_path():
        scripts = [path for path in Path(folder).glob("nmfe*") if re.fullmatch(r"nmfe[\d._]*(\.bat)?", path.name)]
        if runnable := [path for path in scripts if path.is_file() and os.access(path, os.X_OK)]:
            return str(max(runnable).absolute())
    return None


def nonmem_engine(command: str | None, options: list[str], folder: Path, where: object) -> Engine:
    """A command with a folder in it is relative to `folder`; a bare name is looked for on PATH and beside Python."""
    if command is None:
        found = find_nmfe()
    elif Path(command).name != command:
        found = shutil.which(folder.absolute() / Path(command).expanduser())
    else:
        found = shutil.which(command) or shutil.which(command, path=Path(sys.executable).parent)
    if found is None:
        raise InputError(
            where,
            f"cannot find a program {command} that may be run" if command else "found no nmfe script on PATH",
            "Name NONMEM's script, as in engine: {name: nonmem, command: /opt/nm75/run/nmfe75},",
            "or use engine: builtin.",
        )
    return Engine("nonmem", (str(Path(found).absolute()), *options))
