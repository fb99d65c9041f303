"""`init`, the JSON Schema, completion, and the commands in the docs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from scm_cli.cli.main import main
from scm_cli.config.load import load_config
from scm_cli.config.reference import json_schema, with_current_tables
from scm_cli.errors import InputError
from scm_cli.nonmem.results import read_run
from scm_cli.resources import Templates
from scm_cli.simulation.exposure import KINETICS, Kinetics, Regimen
from scm_cli.workflow.fit import fit_file
from scm_cli.workflow.init import init
from scm_cli.workflow.problem import prepare
from tests.support import BASE_MODEL, ROOT, scmplus, trial_data, write_trial

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def test_init_finds_parameters_and_covariates_and_leaves_out_what_the_model_has(tmp_path):
    data = trial_data().assign(TAD=lambda table: table.TIME, STUDY=1, NO=lambda table: table.ID % 2)
    model = BASE_MODEL.replace("RACE", "RACE TAD STUDY NO").replace("TVV = THETA(2)", "TVV = THETA(2)*WT/70")
    model = model.replace("CL = TVCL*EXP(ETA(1))", "IIVCL = ETA(1)\n  CL = TVCL*EXP(IIVCL)")
    folder = write_trial(tmp_path / "my: models", model, data=data)
    [path], _ = init(folder / "base.mod", tmp_path / "first.yaml", None, None, Templates())
    problem = prepare(load_config(path))
    assert {name: each.kind[:3] for name, each in problem.covariates.items()} == {
        **{"WT": "con", "AGE": "con", "SEX": "cat", "RACE": "cat", "NO": "cat"}
    }
    assert {(each.parameter, each.form) for each in problem.scope if each.covariate == "WT"} == {("CL", "power")}
    assert {each.parameter for each in problem.scope} == {"CL", "V"} and "design items: TAD" in path.read_text()
    with pytest.raises(InputError, match="this file exists"):
        init(folder / "base.mod", folder / "search.yaml", None, None, Templates())


@pytest.mark.parametrize("route", ["bolus", "infusion", "oral"])
@pytest.mark.parametrize("compartments", [1, 2, 3])
def test_each_standard_model_fits_data_of_its_kind(tmp_path, route, compartments):
    random, times = np.random.default_rng(compartments), [0.2, 0.5, 1, 2, 4, 8, 16, 32, 64]
    typical = dict(zip(KINETICS[compartments - 1], [4, 20, 10, 30, 1, 40], strict=False)) | {"KA": 2}
    values = {
        name: value * np.exp(random.normal(0, 0.2 * (name in ("CL", "V", "V1")), 16)) for name, value in typical.items()
    }
    kinetics = Kinetics.of_parameters(
        {name: values[name] for name in values if name != "KA" or route == "oral"}, Templates()
    )
    times = times[: 3 + 2 * compartments + 2]
    rate, rows = 200 * (route == "infusion"), []
    for time in times:
        levels = kinetics.exposure(np.full(16, 100.0), Regimen(time, 1, rate and 0.5), "trough")
        rows += [[id_, time, 0, 0, level * random.normal(1, 0.05)] for id_, level in enumerate(levels, 1)]
    table = pd.DataFrame(
        [[id_, 0, 100, rate, 0] for id_ in range(1, 17)] + rows, columns=["id", "Time", "AMT", "RATE", "DV"]
    )
    table = table.sort_values(["id", "Time"]).assign(**{"body weight": table.id * 2.5 + 40, "Site": "north"})
    table.to_csv(tmp_path / "my data.csv", index=False)
    (model, config), notes = init(tmp_path / "my data.csv", None, compartments, None, Templates())
    assert f"taken to be {route}" in notes[0] and list(prepare(load_config(config)).covariates) == ["BODY_WEIGHT"]
    assert read_run(fit_file(model)[0]).estimates["THETA1"] == pytest.approx(
        np.exp(np.log(values["CL"]).mean()), rel=0.08
    )


def test_the_schema_takes_every_shipped_and_documented_config_and_no_mistake():
    kinds = {"dose_levels": "er-study", "event": "er-fit", "truth": "study", "model": "search"}
    texts = [path.read_text() for path in ROOT.glob("configs/*/*.yaml")]
    configs = [yaml.safe_load(text) for text in texts + [each for page in PAGES for each in blocks(page, "yaml")]]
    checked = [
        (next(kind for key, kind in kinds.items() if key in each), each)
        for each in configs
        if {"model", "data"} & {*each}
    ]
    assert {kind for kind, _ in checked} == set(kinds.values())
    for kind, config in checked:
        jsonschema.validate(json.loads(json.dumps(config)), json_schema(kind))
    short = {"model": "a.mod", "covariates": {"continuous": "WT"}, "max_steps": "off", "engine": "builtin"}
    short |= {"scope": {"exploratory": {"parameters": "CL", "covariates": "WT", "form": "power"}}}
    jsonschema.validate(short, json_schema("search"))
    for mistake in ({"method": "best"}, {"p_forward": 2}, {"modle": "a.mod"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(short | mistake, json_schema("search"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_have_the_schemas_keys_real_commands_and_no_dead_link(page):
    """`make docs` writes the tables of keys."""
    text = page.read_text()
    assert with_current_tables(text) == text
    for line in (line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("scmplus ")):
        words, command = shlex.split(line.partition(" > ")[0], comments=True)[1:], main
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        if command is not main and "[" not in line:
            assert command.make_context("scmplus", words).params
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert linked.exists() and (
            not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        )


def test_the_tutorial_runs_as_it_is_written(tmp_path):
    page = ROOT / "docs/tutorial.md"
    script = "\n".join(
        ["set -e", f'scmplus() {{ {shlex.quote(sys.executable)} -m scm_cli "$@"; }}', *blocks(page, "sh")]
    )
    shell = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert shell.returncode == 0, shell.stderr
    for line in (line for block in blocks(page, "text") for line in block.splitlines()):
        assert line in shell.stdout
    program = "\n".join(blocks(page, "python") + blocks(ROOT / "docs/api.md", "python"))
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_help_has_examples_and_starts_without_the_heavy_libraries():
    for name, command in [
        *main.commands.items(),
        *((f"er {own}", each) for own, each in main.commands["er"].commands.items()),
    ]:
        text = CliRunner().invoke(main, [*name.split(), "--help"], terminal_width=80).output
        assert max(map(len, text.splitlines())) <= 80 and (name == "er" or "scmplus " in command.help)
    process = scmplus("--version", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "scmplus, version" in process.stdout and not re.search("numpy|pydantic|jinja2", process.stderr)


@pytest.mark.skipif(not shutil.which("scmplus", path=Path(sys.executable).parent), reason="not installed")
def test_bash_completes_commands():
    script = 'eval "$(scmplus completion bash)"; COMP_WORDS=(scmplus boo); COMP_CWORD=1; _scmplus_completion scmplus'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    found = subprocess.check_output(
        ["bash", "-c", script + '; echo "${COMPREPLY[@]}"'], env=os.environ | {"PATH": path}
    )
    assert found == b"bootstrap\n"
