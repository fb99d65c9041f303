"""`report.html`."""

from collections.abc import Sequence
from pathlib import Path

from scm_cli.pages.page import write_page
from scm_cli.report.search import background, overview
from scm_cli.report.search.findings import Results
from scm_cli.report.search.fit import base_against_final
from scm_cli.report.search.path import path
from scm_cli.runs.folder import REPORT


def write_report(results: Results, template_folders: Sequence[Path] = ()) -> Path:
    sections = {
        "": overview.summary(results),
        "Effects": overview.effects(results),
        "Close calls": overview.close_calls(results),
        "Base against final": base_against_final(results),
        "The path": path(results.summary),
        "Covariates": background.covariates(results),
        "Warnings": overview.warnings(results),
        "Methods and audit": background.methods(results),
    }
    title = f"Covariate search on {results.summary['model']['name']}" + " (unfinished)" * (not results.finished)
    write_page(results.folder / REPORT, title, sections, template_folders)
    return results.folder / REPORT
