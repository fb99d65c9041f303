import numpy as np
import pandas as pd
import pytest

from scm_cli.covariates.statistics import describe
from scm_cli.errors import InputError
from scm_cli.nonmem.dataset import read_dataset
from tests.support import BASE_MODEL, CONFIG, edit, model_of, problem_in, trial_data, write_trial


def covariate(by_subject, kind, reference=None, min_level_size=None):
    text = "\n".join(f"{number},{value}" for number, values in enumerate(by_subject) for value in np.ravel(values))
    dataset = read_dataset(model_of("$INPUT ID X\n$DATA d").data, text)
    return describe(dataset, "X", kind, -99, reference, min_level_size, "here")


def test_each_subject_counts_once_and_missing_values_not_at_all():
    found = covariate([[10] * 50, [20, 40, -99], 70, -99], "continuous")
    assert (found.reference, found.minimum, found.maximum, found.subjects_missing) == (30, 10, 70, 2)
    assert found.mean == pytest.approx(110 / 3) and found.varies_within_subject


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("categorical", {1: ((1, 3, 5), 12), 4: ((4,), 5)}), ("ordinal", {1: ((1,), 9), 4: ((3, 4, 5), 8)})],
)
def test_small_levels_join_the_most_common_or_the_nearest(kind, expected):
    found = covariate([1] * 9 + [3] * 2 + [4] * 5 + [5], kind, min_level_size=4)
    assert {level.code: (level.codes, level.subjects) for level in found.levels} == expected


def test_a_subject_counts_in_every_level_and_ties_go_to_the_lowest_code():
    found = covariate([[2, 1], 2, 1], "categorical")
    assert found.reference == 1 and [level.subjects for level in found.levels] == [2, 2]
    assert covariate([0] * 5 + [1] + [2] * 9, "ordinal", min_level_size=2).levels[0].codes == (0, 1)


def scope_of(folder):
    return [f"{relation} {relation.df}" for relation in problem_in(folder).scope]


def test_one_hot_and_joint_coding(trial):
    assert {"RACE=2 on CL 1", "RACE=3 on CL 1", "SEX=1 on V 1"} <= set(scope_of(trial))
    edit(trial / "search.yaml", "scope:", "coding: joint\nscope:")
    assert {"RACE on CL 2", "SEX on V 1"} <= set(scope_of(trial))


def test_statistics_are_of_the_records_that_pass_the_filters(trial):
    edit(trial / "base.mod", "IGNORE=@", "IGNORE=@ IGNORE=(WT.LT.70)")
    data = trial_data()
    assert problem_in(trial).covariates["WT"].reference == pytest.approx(data.WT[data.WT >= 70].median())


def test_correlated_covariates_are_reported_and_dropped_only_if_asked(tmp_path):
    data = trial_data()
    folder = write_trial(tmp_path, data=data.assign(AGE=(data.WT + data.AGE / 5).round()))
    assert "AGE on CL 1" in scope_of(folder) and "WT and AGE correlate" in problem_in(folder).notes[-1]
    edit(folder / "search.yaml", "scope:", "max_correlation: 0.6\nscope:")
    assert "AGE on CL 1" not in scope_of(folder) and "WT on CL 1" in scope_of(folder)
    edit(
        folder / "search.yaml",
        "  exploratory:\n    - {parameters: [CL, V], covariates: WT, form: power}",
        "  exploratory:",
    )
    edit(folder / "search.yaml", "scope:", "scope:\n  structural: {parameters: CL, covariates: WT}")
    assert "AGE on CL 1" in scope_of(folder)


def test_a_mechanistic_relation_that_the_model_has_is_refused(trial):
    edit(trial / "base.mod", "  TVCL = THETA(1)", "SIZE = WT/70\nTVCL = THETA(1)*SIZE")
    edit(trial / "search.yaml", "scope:", "scope:\n  mechanistic: {parameters: CL, covariates: WT}")
    with pytest.raises(InputError, match="CL already depends on WT"):
        problem_in(trial)


@pytest.mark.parametrize(("form", "need"), [("power", "above 0"), ("hockey-stick", "both sides")])
def test_a_form_that_does_not_suit_the_values_is_refused(tmp_path, form, need):
    data = trial_data()
    write_trial(tmp_path, config=CONFIG.replace("power", form), data=data.assign(WT=data.SEX))
    with pytest.raises(InputError, match=rf"search\.yaml:8:51: .*{need}"):
        problem_in(tmp_path)


@pytest.mark.parametrize("gap", [".", "NA", ""])
def test_an_empty_covariate_is_never_a_weight_of_zero(tmp_path, gap):
    clean = trial_data()
    data = clean.astype({"WT": str})
    data.loc[(data.TIME > 0) | (data.ID == 5), "WT"] = gap
    problem = problem_in(write_trial(tmp_path, data=data))
    pd.testing.assert_series_equal(
        pd.Series(problem.data.dataset.get("WT"), name="WT"), clean.WT.mask(clean.ID == 5, -99)
    )
    assert (problem.covariates["WT"].subjects_missing, problem.covariates["WT"].minimum) == (1, clean.WT.min())
    write_trial(tmp_path, model=BASE_MODEL.replace("THETA(2)", "THETA(2)*WT"), data=data)
    with pytest.raises(InputError, match=r"trial\.csv:3: WT has no value"):
        problem_in(tmp_path)
