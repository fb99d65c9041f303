"""A `.scm` file and PsN's flags as the content of a config, with PsN's defaults written out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scm_cli.config.document import Location
from scm_cli.config.psn.file import ScmFile, Setting, read_scm_file
from scm_cli.config.psn.options import NAMES, is_on, not_honoured
from scm_cli.config.psn.states import States
from scm_cli.errors import InputError

_SAME_VALUE: dict[str, Location] = {
    "model": ("model",),
    "directory": ("out",),
    "search_direction": ("direction",),
    "max_steps": ("max_steps",),
    "p_cutoff": ("p_stash",),
    "missing_data_token": ("covariates", "missing"),
    "threads": ("executor", "jobs"),
    "executor": ("executor", "name"),
    "slurm_partition": ("executor", "queue"),
    "sge_queue": ("executor", "queue"),
    "slurm_account": ("executor", "account"),
    "seed": ("seed",),
    "engine": ("engine", "name"),
    "nmfe_options": ("engine", "options"),
}
_SAME_LIST: dict[str, Location] = {
    "continuous_covariates": ("covariates", "continuous"),
    "categorical_covariates": ("covariates", "categorical"),
    "logit": ("logit",),
    "extra_files": ("extra_files",),
}


class ScmDocument:
    """Stands where a YAML document would, and points to the lines of the `.scm` file."""

    def __init__(self, path: Path, flags: Mapping[str, Setting]) -> None:
        self.path = path
        self.content: dict[str, Any] = {}
        self._places: dict[Location, str] = {}
        file = read_scm_file(path)
        for name, section in file.sections.items():
            for key, setting in section.items():
                if key.lower() in NAMES and (name != "test_relations" or "_" in key):
                    raise InputError(
                        setting.where,
                        f"the option {key.lower()} is inside [{name}]",
                        "Move it above the first section.",
                    )
        self._options = options = {
            name: each for name, each in {**file.options, **flags}.items() if each.value or name in flags
        }
        self.notes = list(not_honoured(options))
        for name, example in (("model", "run1.mod"), ("search_direction", "both")):
            if name not in options:
                raise InputError(
                    path, f"{name} is missing", f"Add a line such as {name}={example} above the first section."
                )
        for name, setting in options.items():
            if name in _SAME_VALUE:
                self._set(_SAME_VALUE[name], setting.value, setting.where)
            elif name in _SAME_LIST:
                self._set(_SAME_LIST[name], setting.items, setting.where)
        for scheduler in ("slurm", "sge"):
            if is_on(options, f"run_on_{scheduler}"):
                self._set(("executor", "name"), scheduler, options[f"run_on_{scheduler}"].where)
        self._test(file)
        self._reduction()
        self._scope(file)

    def where(self, *location: str | int, key: bool = False) -> str:
        while location and location not in self._places:
            location = location[:-1]
        return self._places.get(location, str(self.path))

    def _set(self, location: Location, value: Any, where: str = "") -> None:
        section: dict[Any, Any] = self.content
        for name in location[:-1]:
            section = section.setdefault(name, {})
        section[location[-1]] = value
        self._places[location] = where or str(self.path)

    def _first(self, *names: str, default: str) -> Setting:
        return next((self._options[name] for name in names if name in self._options), Setting(default, ""))

    def _test(self, file: ScmFile) -> None:
        self._set(("p_forward",), *self._first("p_forward", "p_value", default="0.05"))
        self._set(("p_backward",), *self._first("p_backward", "p_value", "p_forward", default="0.05"))
        gof = self._first("gof", default="p_value")
        if gof.value.lower() not in ("p_value", "pval", "ofv"):
            raise InputError(gof.where, f"gof is {gof.value!r}", "Write p_value or ofv.")
        tables = {way: file.sections["ofv_change"] | file.sections[f"ofv_{way}"] for way in ("forward", "backward")}
        if gof.value.lower() == "ofv":
            self._set(("criterion",), "ofv")
            for way, table in tables.items():
                for df, setting in table.items():
                    self._set((f"ofv_{way}", df), *setting)
        elif any(tables.values()):
            self.notes.append(f"{self.path}: the required changes in OFV are not used, as gof is not ofv")

    def _reduction(self) -> None:
        options = self._options
        self._set(("method",), *self._first("method", default="scm"))
        fast = is_on(options, "fast")
        steps = self._first("scope_reduction_steps", default="all" if fast else "1")
        self._set(("stash_steps",), [] if steps.value == "none" else steps.value, steps.where)
        self._set(("retest",), is_on(options, "retest_stashed_relations", default=not fast))
        if not is_on(options, "ctype4", default=True):
            self._set(("ctype",), "off")
        if cap := options.get("maxevals"):
            self._set(("maxeval_factor" if "." in cap.value else "maxeval",), *cap)

    def _scope(self, file: ScmFile) -> None:
        options = self._options
        self._set(("coding",), "one-hot" if is_on(options, "force_binarize") else "joint")
        self._set(("level_order",), "size")
        self._set(("progression",), "any" if is_on(options, "parallel_states") else "next")
        if not file.sections["test_relations"]:
            raise InputError(
                self.path, "there are no [test_relations]", "Add the section, with lines such as CL=WT,AGE."
            )
        declared = self.content.get("covariates", {})
        kinds = {name.upper(): kind for kind in ("continuous", "categorical") for name in declared.get(kind, [])}
        states = States(file, kinds, options.get("global_init"))
        entries = list(states.entries())
        self._set(("scope", "exploratory"), [entry for entry, _, _ in entries])
        for index, (_, where, places) in enumerate(entries):
            self._places["scope", "exploratory", index] = where
            for key in ("form", "categorical_form"):
                self._places |= {
                    ("scope", "exploratory", index, key, number): each for number, each in enumerate(places)
                }
        self.notes += states.unused()
        if start := options.get("global_init"):
            self.notes.append(
                f"{start.where}: global_init applies to your own [code]; other forms start from an effect of 1%"
            )
        direction = options["search_direction"]
        if direction.value.lower() == "backward" and "'included'" not in repr(entries):
            raise InputError(direction.where, "a backward search has nothing to remove", "List [included_relations].")
