"""How a search stands, as text."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from scm_cli.report.layout import number, table

_MAX_QUEUED_ROWS = 10
_ADVICE = dict.fromkeys(["stopped", "cancelled", "failed"], "; the same scmplus run resumes it")


def status_text(status: Mapping[str, Any]) -> str:
    state, fits = status["state"], status["fits"]
    where = (
        f" as process {status['pid']} on {status['host']}, executor {status['executor']}" if state == "running" else ""
    )
    lines = [f"State: {state}{where}{_ADVICE.get(state, '')}"]
    running = [fit for fit in fits if fit["seconds"] is not None]
    queued = [fit["name"] for fit in fits if fit["seconds"] is None]
    if fits:
        done = status["total"] - len(fits)
        lines.append(
            f"{status['task']}: {done} of {status['total']} fits done, {len(running)} running, {len(queued)} queued"
        )
        rows = [
            [fit["name"], "running", _clock(fit["seconds"]), number(fit["iteration"], "d"), number(fit["ofv"], ".2f")]
            for fit in running
        ]
        rows += [[name, "queued", "", "", ""] for name in queued[:_MAX_QUEUED_ROWS]]
        lines.append(table(["Fit", "State", "Time", "Iteration", "OFV"], rows, "<<>>>"))
        lines += [f"  and {len(queued) - _MAX_QUEUED_ROWS} more"] * (len(queued) > _MAX_QUEUED_ROWS)
    elif state != "finished":
        lines.append(status["task"])
    if status["seconds_left"] is not None:
        lines.append(f"Time left in this step: about {_clock(status['seconds_left'])}")
    if status["remark"]:
        lines.append(f"{'Error' if state == 'failed' else 'Waiting'}: {status['remark']}")
    return "\n".join(lines)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
