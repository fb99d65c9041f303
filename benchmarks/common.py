"""What the benchmarks share: the reference material, timing a command, and writing a table into the docs."""

import csv
import os
import platform
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = Path(os.environ.get("SCMPLUS_REFERENCE", ROOT.parent / "shared"))
RUNS = REFERENCE / "nonmem" / "runs"
SCMPLUS = [sys.executable, "-m", "scm_cli"]
ONE_CORE = ["taskset", "-c", "0"]
WITHOUT_AVX512 = ["env", "SCMPLUS_CPU=x86-64-v3", "NPY_DISABLE_CPU_FEATURES=X86_V4 AVX512_ICL AVX512_SPR"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    megabytes: float
    """The peak, over the process and all its children together."""
    output: str


def timed(command, folder, watch_memory=False):
    log, peak = Path(folder) / "benchmark.log", 0
    with log.open("wb") as output:
        began, before = time.perf_counter(), os.times()
        process = subprocess.Popen([str(each) for each in command], cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        with ThreadPoolExecutor(1) as thread:
            ending = thread.submit(lambda: (process.wait(), time.perf_counter() - began))
            while watch_memory and not wait([ending], 0.1).done:
                with suppress(psutil.Error):
                    own = psutil.Process(process.pid)
                    peak = max(peak, sum(each.memory_info().rss for each in [own, *own.children()]))
            code, seconds = ending.result()
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    if code:
        sys.exit(f"{command} failed:\n{log.read_text()}")
    return Timing(seconds, cpu, peak / 2**20, log.read_text())


def estimation_runs():
    """The index's rows for the published NONMEM runs that have an OFV."""
    return [case for case in csv.DictReader((RUNS / "index.csv").read_text().splitlines()) if case["ofv"]]


def hardware():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").is_file() else ""
    name = match[1] if (match := re.search(r"model name\s*: (.*)", info)) else platform.processor()
    return f"{name}{', AVX-512' * ('avx512f' in info)}, {os.cpu_count()} cores, Python {platform.python_version()}"


def publish(page, name, header, rows):
    """Replace what stands between the page's two `<!-- name -->` marks."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]]
    table = "\n".join([*lines, "", f"Measured on {hardware()}."])
    path, mark = ROOT / "docs" / page, f"<!-- {name} -->"
    before, _, after = path.read_text().split(mark)
    path.write_text(f"{before}{mark}\n{table}\n{mark}{after}")
    print(table)
