"""One finished run, for `scmplus inspect` and `scmplus fit`."""

import math
from pathlib import Path
from typing import Any

from scm_cli.errors import InputError
from scm_cli.nonmem.results import read_run
from scm_cli.report.layout import number, table


def describe_run(listing_path: Path) -> dict[str, Any]:
    """Fit for JSON: what is not known or not finite is None."""
    if listing_path.suffix.lower() in (".mod", ".ctl", ".ext", ".phi", ".csv", ".yaml"):
        raise InputError(listing_path, "this is not a listing", "Give NONMEM's report file, such as run1.lst.")
    run = read_run(listing_path)
    listing = run.listing

    def finite(value: float | None) -> float | None:
        return value if value is not None and math.isfinite(value) else None

    return {
        "status": listing.status,
        "ofv": finite(run.ofv),
        "ext_ofv": finite(run.ext_ofv),
        "function_evaluations": listing.function_evaluations,
        "significant_digits": listing.significant_digits,
        "near_boundary": listing.near_boundary,
        "covariance_status": listing.covariance_status,
        "method": listing.method,
        "nonmem_version": listing.version,
        "message": listing.message,
        "estimates": {label: finite(value) for label, value in run.estimates.items()},
        "standard_errors": run.standard_errors,
    }


def run_summary(run: dict[str, Any]) -> str:
    facts = {name: value for name, value in run.items() if name not in ("estimates", "standard_errors", "ext_ofv")}
    facts |= {"ofv": number(run["ofv"], ".3f"), "message": "" if run["status"] == "successful" else run["message"]}
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    rows = [
        [label, number(value, ".6g"), number(run["standard_errors"].get(label), ".3g")]
        for label, value in run["estimates"].items()
        if value != 0 or label.startswith("THETA")
    ]
    return "\n".join([*lines, *([table(["Parameter", "Estimate", "SE"], rows, "<>>")] if rows else [])])
