"""The engine that a config asks for, and whether that can fit its model."""

from pathlib import Path

from scm_cli.config import schema
from scm_cli.config.load import LoadedConfig
from scm_cli.errors import InputError
from scm_cli.runs.engines import Engine, find_nmfe, nonmem_engine
from scm_cli.workflow.expectation import expected_relations
from scm_cli.workflow.problem import Problem, prepare


def choose_engine(loaded: LoadedConfig, resumed: Engine | None = None) -> Engine:
    """The one that is named; else the one that the folder was begun with; else NONMEM if it is on PATH."""
    given, where = loaded.config.engine or schema.Engine(), loaded.document.where("engine")
    named = given.name or (given.command and "nonmem")
    if (named or (resumed.name if resumed else "nonmem" if find_nmfe() else "builtin")) == "builtin":
        return Engine("builtin", classical=given.classical)
    options = list(given.options)
    if given.parafile:
        if not (parafile := loaded.path(given.parafile).absolute()).is_file():
            raise InputError(
                loaded.document.where("engine", "parafile"), f"there is no file {parafile}", "Check the path."
            )
        options += [f"-parafile={parafile}", f"[nodes]={loaded.config.executor.cores}"]
    command = given.command or (resumed.command[0] if resumed and resumed.command else None)
    # Set-up lines may be what puts NONMEM on the PATH, on the nodes alone.
    if (
        command
        and Path(command).name == command
        and loaded.config.executor.setup
        and loaded.config.executor.name != "local"
    ):
        return Engine("nonmem", (command, *options))
    return nonmem_engine(command, options, loaded.document.path.parent, where)


def checked_problem(loaded: LoadedConfig, engine: Engine) -> Problem:
    problem = prepare(loaded)
    expected_relations(loaded, problem.scope)
    check_for_engine(problem, engine)
    return problem


def check_for_engine(problem: Problem, engine: Engine) -> None:
    if engine.name == "builtin":
        # Imported here, so that wrapping NONMEM never depends on the estimator.
        from scm_cli.estimator.fit import check_model

        check_model(problem.model, problem.data.dataset, engine.classical)
