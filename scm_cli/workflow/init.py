"""Writes a first config for a control stream, or a first model and config for a data set."""

import json
import os
import re
from pathlib import Path

from scm_cli.errors import InputError, UnsupportedError
from scm_cli.estimator.fit import check_model
from scm_cli.files import write_text
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import read_data_text, read_dataset
from scm_cli.nonmem.header import check_header
from scm_cli.nonmem.model import Model
from scm_cli.resources import Templates
from scm_cli.runs.engines import find_nmfe
from scm_cli.spreadsheet import Sheet
from scm_cli.starters.model import describe_data
from scm_cli.starters.scope import candidate_columns, guess_scope

_DATA_SUFFIXES = (".csv", ".tsv", ".dat", ".dta", ".prn", ".tab")


def init(
    source: Path, out: Path | None, compartments: int | None, route: str | None, templates: Templates
) -> tuple[list[Path], list[str]]:
    """The files that were written, the config last, and notes. None is written over a file that differs."""
    out, notes, files = out or source.with_suffix(".yaml"), list[str](), dict[Path, str]()
    if not out.parent.is_dir():
        raise InputError(out, f"there is no folder {out.parent}", "Check the path.")
    if source.suffix.lower() in _DATA_SUFFIXES or compartments or route:
        path, facts = out.with_suffix(".mod"), describe_data(Sheet(source), route)
        data = _relative(source, out)
        data = data if re.fullmatch(r"[\w./-]+", data) else f'"{data}"'
        table = re.sub(r"[^\w-]", "_", path.stem, flags=re.ASCII) + ".sdtab"
        files[path] = templates.render(
            "models/pk.mod.j2", data=data, table=table, compartments=compartments or 1, **facts
        )
        model = Model(ControlStream(files[path], path))
        notes += [f"the route is taken to be {facts['route']}; --route sets another"] * (not route)
        notes += ["DV is often negative, so it is taken for a logarithm"] * facts["logged"]
        notes += [f"records with {each} are ignored" for each in facts["ignored"]]
        notes.append(f"check the fit of {path.name} with scmplus fit before you search on it")
    else:
        model = Model(ControlStream.read(source))
    files[out] = _config(model, out, templates, notes)
    for path, text in files.items():
        if path.exists() and path.read_text("utf-8", "surrogateescape") != text:
            raise InputError(path, "this file exists", "Remove it, or choose another with --out.")
    for path, text in files.items():
        write_text(path, text)
    return list(files), notes


def _config(model: Model, out: Path, templates: Templates, notes: list[str]) -> str:
    names, text = candidate_columns(model), read_data_text(model.data)
    check_header(model.data, text)
    dataset = read_dataset(model.data, text, names)
    guess = guess_scope(model, dataset, names)
    if dropped := [column.names[0] for column in model.data.columns if column.dropped and column.names]:
        guess.left_out["are dropped in $INPUT"] = dropped
    if not (entries := guess.entries(model)):
        lacking = "no column that could be a new covariate" if guess.parameters else "no parameter to put effects on"
        reasons = [f"These {reason}: {', '.join(own)}" for reason, own in guess.left_out.items()]
        raise InputError(model.control.path, f"found {lacking}", *reasons, "Write the config after docs/config.md.")
    engine = "nonmem" if find_nmfe() else "builtin"
    if engine == "builtin":
        try:
            check_model(model, dataset, classical=False)
        except UnsupportedError as error:
            engine = "nonmem"
            notes.append(f"{error.found}, so the config names NONMEM, which is not on PATH here")
    path = _relative(model.control.path, out)
    return templates.render(
        "configs/search.yaml.j2",
        own_name=" ".join(out.name.split()),
        model=path if re.fullmatch(r"[\w./][\w./-]*", path) else json.dumps(path, ensure_ascii=False),
        engine=engine,
        covariates=[each for name, each in guess.covariates.items() if any(name in own for _, own, _ in entries)],
        left_out=guess.left_out,
        entries=entries,
    )


def _relative(path: Path, config: Path) -> str:
    return Path(os.path.relpath(path.resolve(), config.parent.resolve())).as_posix()
