"""A data set of subjects drawn with replacement."""

import numpy as np

from scm_cli.arrays import Floats, Ints
from scm_cli.covariates.gaps import FitData
from scm_cli.errors import InputError
from scm_cli.nonmem.dataset import read_dataset, records

_MAX_DRAWS = 100


class Resampler:
    def __init__(self, data: FitData, stratify: str | None, where: str) -> None:
        """A subject's stratum is its value on its first record."""
        self._spec = spec = data.dataset.spec
        dataset = read_dataset(spec, data.text)
        if spec.records is not None:
            raise InputError(spec.where, "data with RECORDS cannot be resampled", "Use IGNORE, or a shorter file.")
        lines = {number: line for number, line, _ in records(spec, data.text)}
        self._subjects = [
            "".join(f"{lines[line]}\n" for line in each) for each in np.split(dataset.lines, dataset.starts[1:])
        ]
        self._ids = dataset.get("L1" if "L1" in dataset.columns else "ID")[dataset.starts]
        strata = dataset.get(stratify or "")[dataset.starts]
        self._strata = [np.flatnonzero(strata == value) for value in np.unique(strata)]
        if 2 * len(self._strata) > len(strata):
            raise InputError(
                where, f"{len(strata)} subjects in {len(self._strata)} strata are too few", "Use fewer strata."
            )
        self._where = where

    def sample(self, seed: list[int]) -> FitData:
        random = np.random.default_rng(seed)
        for _ in range(_MAX_DRAWS):
            order = _apart(np.concatenate([random.choice(each, len(each)) for each in self._strata]), self._ids)
            if np.diff(self._ids[order]).all():
                text = "".join(self._subjects[subject] for subject in order)
                return FitData(text, read_dataset(self._spec, text), [])
        raise InputError(self._where, "most subjects have the same ID", "Give each its own.")


def _apart(drawn: Ints, ids: Floats) -> Ints:
    """In an order that keeps equal IDs from being neighbours, if there is one.

    NONMEM takes each run of an ID for a subject, so the copies can keep their IDs, which the model's code may use.
    """
    _, group, counts = np.unique(ids[drawn], return_inverse=True, return_counts=True)
    ranked, order = drawn[np.lexsort((drawn, group, -counts[group]))], np.empty_like(drawn)
    half = (len(drawn) + 1) // 2
    order[::2], order[1::2] = ranked[:half], ranked[half:]
    return order
