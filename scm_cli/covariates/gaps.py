"""Empty covariate values, which NONMEM would read as 0, and the copy of the data that the fits read."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scm_cli.errors import InputError
from scm_cli.nonmem.dataset import Dataset, clean_text, read_data_text, read_dataset
from scm_cli.nonmem.header import check_header
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.numbers import write_number


@dataclass(frozen=True)
class FitData:
    text: str
    dataset: Dataset
    notes: list[str]


def prepare_data(model: Model, covariates: Collection[str], missing: float, original: str | None = None) -> FitData:
    """A gap takes its subject's value if the subject has just one, and otherwise the missing code.

    `original` is a text to read in the place of the data file.
    """
    spec = model.data
    original = original or read_data_text(spec)
    notes = check_header(spec, original, covariates)
    dataset = read_dataset(spec, original, covariates)
    fills = {}
    for name in covariates:
        gaps = dataset.nulls[name]
        if not gaps.any():
            continue
        if name in model.names_read:
            raise InputError(
                dataset.where(int(np.argmax(gaps))),
                f"{name} has no value here, and the model's own code would read it as 0",
                "Write the value that is meant.",
            )
        by_subject = pd.Series(np.where(gaps, np.nan, dataset.columns[name])).groupby(dataset.subject)
        values = by_subject.transform("max").where(by_subject.transform("nunique") == 1, missing)[gaps]
        fills[name] = dict(zip(dataset.lines[gaps].tolist(), map(write_number, values), strict=True))
        if known := int((values != missing).sum()):
            notes.append(f"{name} is empty on {known} records, which take the value on their subject's other records")
    text = clean_text(spec, original, fills)
    if text.splitlines() != original.splitlines():
        notes.append(
            f"the fits read a clean copy of {spec.path.name}, without its gaps, quotes, semicolons or empty rows"
        )
    if fills:
        filled = read_dataset(spec, text)
        if len(filled) != len(dataset):
            found = f"IGNORE or ACCEPT treats an empty {' or '.join(fills)} otherwise than its filled-in value"
            raise InputError(spec.where, found, "Write the values, or the missing code, in the data file.")
        dataset = filled
    return FitData(text, dataset, notes)
