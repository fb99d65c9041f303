"""Covariates that are not plain columns: those that `$INPUT` drops, and those that the model's code computes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from scm_cli.errors import InputError
from scm_cli.nonmem import syntax
from scm_cli.nonmem.control import ControlStream, Edit
from scm_cli.nonmem.data_spec import RESERVED_LABELS
from scm_cli.nonmem.dataset import Dataset
from scm_cli.nonmem.evaluation import run_on_data
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.options import read_options


def undropped(model: Model, covariates: Collection[str]) -> tuple[Model, list[str]]:
    """The model with these columns no longer dropped, and the names of those that were."""
    control, edits = model.control, []
    wanted = set(covariates) - {*model.data.labels, *syntax.assigned(model.statements)}
    items = [option for record in control.find("INPUT") for option in read_options(record)]
    for column, item in zip(model.data.columns, items, strict=True):
        if wanted.intersection(column.names):
            wanted.remove(column.names[0])
            edits.append(Edit(item.start, item.end, column.names[0]))
    changed = Model(ControlStream(control.edited(edits), control.path)) if edits else model
    return changed, [edit.text for edit in edits]


def with_computed(model: Model, dataset: Dataset, name: str, missing: float, where: str) -> Dataset:
    """The data with one more column, of the values that the model's code gives this variable."""
    statements = model.statements
    sources = syntax.sources(statements, name)
    advice = f"Put {name} in the data file as a column."
    inputs = sorted(sources & dataset.columns.keys() - RESERVED_LABELS)
    for label in inputs:
        gaps = dataset.nulls[label]
        unguarded = (dataset.columns[label] == missing) & (f"{missing:g}" not in model.control.text)
        if (gaps | unguarded).any():
            found = f"{label} is missing here, and the model computes the covariate {name} from it"
            raise InputError(dataset.where(int(np.argmax(gaps | unguarded))), found, advice)
    try:
        values = run_on_data(statements, {**dataset.columns, "EVID": dataset.evid, "NEWIND": dataset.newind}, sources)
    except KeyError as error:
        raise InputError(where, f"covariate {name} depends on {error.args[0]}, not on the data alone", advice) from None
    if not (finite := np.isfinite(values[name])).all():
        raise InputError(dataset.where(int(np.argmin(finite))), f"the model's code gives {name} no value here", advice)
    return replace(dataset, columns=dataset.columns | {name: values[name]}, nulls=dataset.nulls | {name: ~finite})
