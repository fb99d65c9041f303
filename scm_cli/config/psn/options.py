"""The options of PsN's `scm` and `scmplus`: which we honour, which we name and pass over, and which we refuse."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scm_cli.config.psn.file import Setting
from scm_cli.errors import InputError, did_you_mean

_HONOURED = """model search_direction continuous_covariates categorical_covariates p_value p_forward p_backward gof
max_steps global_init missing_data_token logit do_not_drop directory threads nmfe_options extra_files config_file
scope_reduction_steps p_cutoff maxevals engine method executor seed slurm_partition slurm_account sge_queue""".split()  # noqa: SIM905
_HONOURED_SWITCHES = [
    "parallel_states",
    "force_binarize",
    "retest_stashed_relations",
    "ctype4",
    "fast",
    "setup_only",
    "run_on_slurm",
    "run_on_sge",
]
_ALWAYS_SO = "tweak_inits keep_local_min keep_failed ignore_no_sigl auto_tv handle_crashes".split()  # noqa: SIM905
"""Switches that are honoured when on, because that is how every search runs."""

_LINEARIZING = "every candidate is fitted as the full nonlinear model"
_RETRYING = "a bad fit is always tried again, and if it stays bad is shown as undecided"
_NO_MATTER = "it has no counterpart here, and cannot change the result"
_PASSED_OVER = {
    **dict.fromkeys(["error", "error_code", "lst_file", "derivatives_data"], _LINEARIZING),
    **dict.fromkeys(["retries", "min_retries", "degree", "crash_restarts", "accepted_ofv_difference"], _RETRYING),
    **dict.fromkeys(["clean", "nice", "cpu_time", "grid_batch_size", "grid_poll_interval", "subtools"], _NO_MATTER),
    "nm_output": "all of NONMEM's output files are kept",
    "nm_version": "NONMEM is the newest nmfe script on PATH; scmplus convert gives a config in which to name another",
    "logfile": "the log is scmlog.txt in the results folder",
    "base_ofv": "the base model is always fitted",
    "time_varying": "such covariates are found from the data, and centred at the median of the subjects' medians",
}
_SWITCHES_PASSED_OVER = {
    **dict.fromkeys(
        ["linearize", "epsilon", "foce", "update_derivatives", "noabort", "nointer", "second_order"], _LINEARIZING
    ),
    **dict.fromkeys(["picky", "only_successful", "abort_on_fail", "handle_msfo"], _RETRYING),
    **dict.fromkeys(["compress", "model_subdir", "silent", "verbose", "display_iterations", "nmfe", "zip"], _NO_MATTER),
    **dict.fromkeys(["keep_covariance", "keep_tables"], "only the final model has $COVARIANCE and $TABLE"),
    "etas": "NONMEM is not given the parent's ETAs",
    "categorical_mean_offset": "the most common level is the reference, which gives the same OFV",
}
_REFUSED = {
    "one_model_per_covariate": "relations are tested one at a time",
    **dict.fromkeys(["run_on_lsf", "run_on_torque"], "the schedulers are SLURM and Grid Engine"),
}
_OTHER_SETTING = "scmplus convert gives a config whose executor takes the scheduler's options"
_SCHEDULER_OPTION = re.compile(r"(lsf|slurm|sge|torque)_\w+")
_OUR_NAMES = {"out": "directory", "jobs": "threads"}
_SWITCHES = [*_HONOURED_SWITCHES, *_ALWAYS_SO, *_SWITCHES_PASSED_OVER, *_REFUSED]
NAMES = [*_HONOURED, *_PASSED_OVER, *_SWITCHES]


def read_flags(arguments: Sequence[str]) -> dict[str, Setting]:
    """A command line as PsN reads it: `-name=value`, `-name value`, `-name` or `-no-name`, cut to any unique start."""
    flags: dict[str, Setting] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            if "config_file" in flags:
                raise InputError(word, "this is a second config", "Give one, and write each option as -name=value.")
            flags["config_file"] = Setting(word, word)
            continue
        written, equals, value = word.lstrip("-").partition("=")
        name = _expanded(written.lower(), [*NAMES, *_OUR_NAMES])
        if not name and (name := _expanded(re.sub(r"^no[-_]?", "", written.lower()), _SWITCHES)):
            value = "0"
        elif not equals:
            value = "1" if name in _SWITCHES else next(words, "") if name else ""
        name = _OUR_NAMES.get(name or "", name)
        # As in a shell, a path here starts from the current folder, not from the config's.
        value = str(Path(value).absolute()) if name in ("model", "directory") else value
        flags[name or written] = Setting(value, word.partition("=")[0])
    return flags


def config_of(flags: Mapping[str, Setting]) -> Path:
    if "config_file" not in flags:
        raise InputError("", "no config is named", "Give a .scm file.")
    return Path(flags["config_file"].value)


def _expanded(start: str, names: Sequence[str]) -> str | None:
    matches = [name for name in names if name.startswith(start)]
    return start if start in matches else matches[0] if len(matches) == 1 else None


def is_on(options: Mapping[str, Setting], name: str, default: bool = False) -> bool:
    if name not in options:
        return default
    if options[name].value not in ("0", "1"):
        raise InputError(options[name].where, f"{name} is {options[name].value!r}", "Write 0 or 1.")
    return options[name].value == "1"


def not_honoured(options: Mapping[str, Setting]) -> Iterator[str]:
    """A note for each option that is passed over. An unknown option, or one that we must not pass over, is an error."""
    for name, (value, where) in options.items():
        reason = _OTHER_SETTING if name not in NAMES and _SCHEDULER_OPTION.fullmatch(name) else _PASSED_OVER.get(name)
        if name not in NAMES and not reason:
            raise InputError(
                where, f"unknown option {name}", did_you_mean(name, NAMES) or "docs/psn.md lists the options."
            )
        if name in _REFUSED and is_on(options, name):
            raise InputError(where, f"{name} is not supported: {_REFUSED[name]}", "Take it out.")
        if name in _ALWAYS_SO and not is_on(options, name):
            reason = "every search runs as if it were on"
        elif name in _SWITCHES_PASSED_OVER and is_on(options, name):
            reason = _SWITCHES_PASSED_OVER[name]
        if reason and (name, value) != ("logfile", "scmlog.txt"):
            yield f"{where}: {name}={value} is not honoured: {reason}"
