"""The OFVs in real logs of PsN, replayed through our search."""

import re

import pytest

from scm_cli.relations import Outcome, Relation
from scm_cli.search.stepper import Stepper
from scm_cli.search.steps import Criterion
from scm_cli.search.stepwise import Rules, search
from tests.support import REFERENCE, needs_reference, reference_rows

ROW = re.compile(r"(\w+)-(\d) +(?:PVAL|OFV) *(-?\d+\.\d{5}) *(-?\d+\.\d{5}|FAILED) +\S+ +> +-?(\S+) *(-?\d+\b)?")
OFV_FORWARD = dict(enumerate([15.137, 18.421, 21.108, 23.513, 25.745, 27.856], 1))
OFV_BACKWARD = dict(enumerate([41.821, 46.052, 49.542, 52.668, 55.562, 58.292], 1))
RULES = {
    "log-local-minima": Rules(Criterion(0.05), Criterion(0.01), Criterion(0.05), stash_steps=[1]),
    "log-large-failed": Rules(Criterion(0.01), Criterion(0.001)),
    "log-scope-reduction": Rules(Criterion(0.01), Criterion(0.0001), Criterion(0.01)),
    "log-large-ofv-criterion": Rules(Criterion(0.05, OFV_FORWARD), Criterion(0.05, OFV_BACKWARD)),
    "example2-both": Rules(Criterion(0.01), Criterion(0.001)),
}


class Log:
    """Answers with what PsN got for a model from the same parent, and fails a fit that PsN did not run."""

    noise = 0.1

    def __init__(self, text):
        self.ofvs, self.scope, self.unknown, model = {}, {}, 0, frozenset()
        dfs = {goal: df for df, goal in OFV_FORWARD.items()} | {14.07: 7, 15.51: 8, 16.92: 9, 18.31: 10}
        for line in text.splitlines():
            if row := ROW.match(line):
                name, state, parent_ofv, ofv, goal, df = row.groups()
                if name not in self.scope:
                    self.scope[name] = Relation("", name, None, state, "exploratory", int(df or dfs[float(goal)]))
                self.ofvs.setdefault((model, model), float(parent_ofv))
                self.ofvs[model, model ^ {self.scope[name]}] = None if ofv == "FAILED" else float(ofv)
            elif chosen := re.search(r"step: (\w+)-(\w+)-", line):
                model ^= {self.scope[chosen[1] + chosen[2]]}

    def fit(self, models, parent, again=False):
        self.unknown += sum((parent, model) not in self.ofvs for model in models) * (not again)
        if again:
            return [Outcome(None, "not run", False)] * len(models)
        ofvs = [self.ofvs.get((parent, model)) for model in models]
        sound = [
            ofv is not None and (model <= parent or ofv <= self.ofvs[parent, parent] + self.noise)
            for model, ofv in zip(models, ofvs, strict=True)
        ]
        return [Outcome(ofv, "logged", each) for ofv, each in zip(ofvs, sound, strict=True)]


@needs_reference
@pytest.mark.parametrize("case", RULES)
def test_the_path_is_psns(case):
    log = Log((REFERENCE / "nonmem" / "scm" / case / "scmlog.txt").read_text())
    path = search(list(log.scope.values()), {"exploratory": RULES[case]}, Stepper(log), lambda step: None)
    moves = [
        "+-"[step.direction == "backward"] + step.selected.relation.covariate for step in path.steps if step.selected
    ]
    expected = next(row["path"] for row in reference_rows("nonmem/scm/index.csv") if row["case"] == case)
    assert moves == ["".join(move) for move in re.findall(r"([+-])(\w+)-(\w+)-\d", expected)]
    assert not log.unknown
