"""The sections of a `.scm` file that give each relation its states, as the entries of a scope."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from scm_cli.config.psn.file import ScmFile, Setting
from scm_cli.errors import InputError, did_you_mean

_NAMED = {1: "none", 2: "linear", 3: "hockey-stick", 4: "exponential", 5: "power"}
_DEFAULT_STATES = {"continuous": [1, 2, 3], "categorical": [1, 2]}
_VALUES = {"lower_bounds": "lower", "inits": "initial", "upper_bounds": "upper"}
_STATISTICS = ("median", "mean", "minimum", "maximum")
_MAX_PAIRS = 10_000

Pair = tuple[str, str]


class States:
    def __init__(self, file: ScmFile, kinds: Mapping[str, str], global_init: Setting | None) -> None:
        """`kinds` says of each covariate whether it is continuous or categorical."""
        self._kinds, self._global_init = kinds, global_init
        self._valid = _DEFAULT_STATES | dict(_valid_states(file.sections["valid_states"]))
        self._tables = {name: dict(_by_state(file.sections[name])) for name in ("code", *_VALUES)}
        self._used: set[Setting] = set()
        self._pairs: dict[Pair, str] = {}
        for parameter, covariate, where in _listed(file.sections["test_relations"]):
            if covariate not in kinds:
                advice = did_you_mean(covariate, kinds) or "Add it to continuous_covariates or categorical_covariates."
                raise InputError(where, f"{covariate} is not one of the covariates", advice)
            self._pairs[parameter, covariate] = where
            if len(self._pairs) > _MAX_PAIRS:
                raise InputError(where, f"the scope has more than {_MAX_PAIRS} relations", "Narrow it.")
        self._included: dict[Pair, int] = {}
        for parameter, item, where in _listed(file.sections["included_relations"]):
            covariate, _, state = "".join(item.split()).partition("-")
            if (parameter, covariate) not in self._pairs:
                raise InputError(where, f"{covariate} on {parameter} is not in [test_relations]", "Add it there.")
            if (state or "2") not in map(str, self._valid[kinds[covariate]]):
                raise InputError(where, f"{item} is not in a valid state", "Add the state to [valid_states].")
            self._included[parameter, covariate] = int(state or 2)

    def entries(self) -> Iterator[tuple[dict[str, Any], str, list[str]]]:
        """Each entry, with its place in the file and those of its forms."""
        entries: dict[str, tuple[dict[str, Any], str, list[str]]] = {}
        for (parameter, covariate), where in self._pairs.items():
            kind = self._kinds[covariate]
            found = [form for state in self._valid[kind] if (form := self._form(parameter, covariate, state))]
            if forms := [form if len(form) > 1 else form["name"] for form, _ in found]:
                entry: dict[str, Any] = {"parameters": parameter, "covariates": []}
                entry |= (
                    {} if forms == ["categorical"] else {"form" if kind == "continuous" else "categorical_form": forms}
                )
                entries.setdefault(repr(entry), (entry, where, [place for _, place in found]))[0]["covariates"].append(
                    covariate
                )
        yield from entries.values()

    def unused(self) -> Iterator[str]:
        """Notes on lines that apply to no relation, once `entries` has been read."""
        for name, table in self._tables.items():
            for setting in dict.fromkeys(table.values()):
                if setting not in self._used:
                    yield f"{setting.where}: this line of [{name}] applies to no relation and state of the search"

    def _find(self, section: str, parameter: str, covariate: str, state: int) -> Setting | None:
        keys = [(each, other, state) for other in (covariate, "*") for each in (parameter, "*")]
        matches = [self._tables[section][key] for key in keys if key in self._tables[section]]
        self._used.update(matches)
        return next(iter(matches), None)

    def _form(self, parameter: str, covariate: str, state: int) -> tuple[dict[str, Any], str] | None:
        """None for a state with no effect."""
        code = self._find("code", parameter, covariate, state)
        where, label = (
            code.where if code else self._pairs[parameter, covariate],
            f"state {state} of {covariate} on {parameter}",
        )
        if not code and state not in _NAMED:
            raise InputError(where, f"{label} has no code", "Give it under [code].")
        name = code.value.partition(";")[0].strip().lower() if code else _NAMED[state]
        form: dict[str, Any] = {"name": name}
        if code and name not in _NAMED.values():
            form = {"name": f"state-{state}", "code": _template(code, parameter, covariate)}
        if name == "none" or re.fullmatch(r"\{\{ factor \}\}\s*=\s*[01]\s*", form.get("code", "")):
            return None
        if state == 1:
            raise InputError(
                where, f"{label} is an effect", "Write that effect into the model, and keep state 1 as none."
            )
        if self._kinds[covariate] == "categorical" and "code" not in form:
            if name != "linear":
                raise InputError(
                    where, f"{label} is {name}, but {covariate} is categorical", "Use linear, or own code."
                )
            form["name"] = "categorical"
        if _NAMED.get(state) != name:
            form["state"] = state
        for section, key in _VALUES.items():
            if values := self._find(section, parameter, covariate, state):
                form[key], where = values.items, code.where if code else values.where
        if self._global_init and "code" in form:
            count = len(set(re.findall(r"THETA\s*\(\s*(\d+)", form["code"], re.I)))
            given = form.get("initial", [])
            form["initial"] = given + [self._global_init.value] * (count - len(given))
        if self._included.get((parameter, covariate)) == state:
            form["included"] = True
        return form, where


def _listed(section: Mapping[str, Setting]) -> Iterator[tuple[str, str, str]]:
    for parameters, setting in section.items():
        for parameter in parameters.split(","):
            yield from ((parameter, item.upper(), setting.where) for item in setting.items)


def _valid_states(section: Mapping[str, Setting]) -> Iterator[tuple[str, list[int]]]:
    for kind, setting in section.items():
        if kind.lower() not in _DEFAULT_STATES:
            raise InputError(setting.where, f"unknown key {kind.lower()}", "Write continuous or categorical.")
        states = [int(item) if re.fullmatch(r"[0-9]{1,2}", item) else 0 for item in setting.items]
        if states[:1] != [1] or 0 in states or len(set(states)) < len(states):
            advice = "List different numbers below 100, starting with 1."
            raise InputError(setting.where, f"the states are {setting.value!r}", advice)
        yield kind.lower(), states


def _by_state(section: Mapping[str, Setting]) -> Iterator[tuple[tuple[str, str, int], Setting]]:
    for key, setting in section.items():
        if not (match := re.fullmatch(r"([\w*,]+):([\w*,]+)-([0-9]{1,2})", key)):
            advice = "Write PARAMETER:COVARIATE-STATE=..., or end the line above with \\."
            raise InputError(setting.where, f"cannot read {key[:60]}", advice)
        for parameter in match[1].split(","):
            yield from (((parameter, covariate, int(match[3])), setting) for covariate in match[2].split(","))


def _template(code: Setting, parameter: str, covariate: str) -> str:
    """PsN's placeholders become ours. They are replaced as whole names, so that COVID stays COVID."""
    text = "\n".join(filter(None, (line.partition(";")[0].strip() for line in code.value.split("\n"))))
    if "{" in text or "=" not in text:
        advice = f"Write NONMEM code that sets PARCOV, or one of {', '.join(_NAMED.values())}."
        raise InputError(
            code.where, f"cannot read the code {text[:60]!r}", did_you_mean(text, _NAMED.values()) or advice
        )
    names = {first + second: "{{ factor }}" for first in ("PAR", parameter) for second in ("COV", covariate)}
    names |= {"COV": "{{ covariate }}", "PAR": parameter, "TVPAR": f"TV{parameter}"}

    def replaced(match: re.Match[str]) -> str:
        word = match[0]
        return f"{{{{ number({word}) }}}}" if word in _STATISTICS else names.get(word.upper(), word)

    return re.sub(r"\b[A-Za-z]\w*", replaced, text)
