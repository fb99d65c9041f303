"""Random dosing histories, and their solution by SciPy with no code in common with the estimator."""

import numpy as np
import pandas as pd
from scipy.linalg import expm

COLUMNS = ["ID", "TIME", "EVID", "AMT", "RATE", "II", "ADDL", "SS", "CMT", "X", "DV"]
_PAST_DOSES = 150


def random_history(seed, compartments, subjects=12, steady_state=True):
    """Every kind of dose. X is a covariate that changes now and then."""
    random, rows = np.random.default_rng(seed), []
    for subject in range(1, subjects + 1):
        time, x = 0.0, 1.0
        for index in range(random.integers(5, 12)):
            x = round(random.uniform(0.7, 1.4), 2) if random.random() < 0.3 else x
            if index and random.random() < 0.65:
                rows.append([subject, time, 0, 0, 0, 0, 0, 0, 0, x, round(random.uniform(0.5, 3), 2)])
            else:
                steady = random.choice([0, 0, 1, 2]) if steady_state else 0
                additional = random.choice([0, 0, 2, 9])
                interval = random.choice([4, 7.5]) if steady or additional else 0
                evid, rate = random.choice([1, 1, 1, 4]), random.choice([0, 0, 11, 60, -1, -2])
                into = random.integers(1, compartments + 1)
                rows.append([subject, time, evid, 100, rate, interval, additional, steady, into, x, 0])
            time = round(time + random.choice([0.31, 2.9, 13.7, 41.3]) * random.uniform(0.5, 1), 3)
    return pd.DataFrame(rows, columns=COLUMNS)


def dose_code(compartments, random=""):
    """F, ALAG, R and D for each compartment, as `amounts` takes them."""
    lines = "F{0} = 0.8{1}\nALAG{0} = 0.{0}7{1}\nR{0} = 35{1}\nD{0} = 1.{0}{1}\n"
    return "".join(lines.format(number, random) for number in range(1, compartments + 1))


def amounts(data, matrix_of):
    """The amounts at each record, as a sum over single doses. `matrix_of(x)` gives the rate constants."""
    result = []
    for _, subject in data.groupby("ID"):
        records = list(subject.itertuples())
        for index in range(len(records)):
            total = np.zeros(len(matrix_of(1)))
            for origin in range(index, -1, -1):
                if records[origin].EVID:
                    total += _from_record(records[origin : index + 1], matrix_of)
                    if records[origin].EVID == 4 or records[origin].SS == 1:
                        break
            result.append(total)
    return np.array(result)


def _from_record(records, matrix_of):
    dose, size = records[0], len(matrix_of(1))
    unit = np.eye(size)[dose.CMT - 1]
    duration = {0: 0, -1: 80 / 35, -2: float(f"1.{dose.CMT}")}.get(dose.RATE, 80 / (dose.RATE or 1))
    numbers = np.arange(-_PAST_DOSES if dose.SS else 0, dose.ADDL + 1)
    starts = dose.TIME + float(f"0.{dose.CMT}7") + numbers * dose.II
    edges = np.unique([*starts, *(starts + duration), *(each.TIME for each in records)])
    edges = edges[edges <= records[-1].TIME]
    state = np.zeros(size)
    for begin, end in zip(edges, [*edges[1:], None], strict=True):
        state += unit * 80 * (duration == 0) * np.sum(starts == begin)
        if end is not None:
            # The way to a record is under that record's parameters.
            x = next(each.X for each in records if end <= each.TIME)
            running = np.sum((starts <= begin) & (begin < starts + duration))
            system = np.zeros((size + 1, size + 1))
            system[:size, :size], system[:size, size] = matrix_of(x), unit * running * 80 / (duration or 1)
            state = (expm(system * (end - begin)) @ [*state, 1])[:size]
    return state
