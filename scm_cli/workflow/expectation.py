"""A config's `expect:` block, against the scope before a search and against the results after it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scm_cli.config.load import LoadedConfig
from scm_cli.errors import InputError, did_you_mean
from scm_cli.relations import Relation
from scm_cli.report.search.entries import name_of


def expected_relations(loaded: LoadedConfig, scope: Sequence[Relation]) -> dict[str, str | None] | None:
    """Each relation that is expected, with its form if that is given. Mechanistic ones need not be listed."""
    if not loaded.config.expect or loaded.config.expect.relations is None:
        return None
    known = {name.upper(): each for each in scope for name in (str(each), f"{each} ({each.form})")}
    expected: dict[str, str | None] = {str(each): None for each in scope if each.tier == "mechanistic"}
    for index, written in enumerate(loaded.config.expect.relations):
        if not (relation := known.get(" ".join(written.upper().split()))):
            advice = did_you_mean(written, map(str, scope)) or "Write it as scmplus check shows it, such as WT on CL."
            raise InputError(
                loaded.document.where("expect", "relations", index), f"{written} is not in the scope", advice
            )
        expected[str(relation)] = relation.form if "(" in written else None
    return expected


def disappointments(loaded: LoadedConfig, scope: Sequence[Relation], results: Mapping[str, Any]) -> Iterator[str]:
    expected, given = expected_relations(loaded, scope), loaded.config.expect
    if expected is not None:
        found = {name_of(each): each["form"] for each in results["final_relations"]}
        last = {
            name_of(each): f" (step {number}: {each['reason']})"
            for number, step in enumerate(results["steps"], 1)
            for each in step["candidates"]
        }
        for relation in {**expected, **found}:
            if relation not in found:
                yield f"{relation} is expected, but is not in the final model{last.get(relation, '')}"
            elif relation not in expected:
                yield f"{relation} is in the final model, but is not expected{last.get(relation, '')}"
            elif expected[relation] not in (None, found[relation]):
                yield f"{relation} is {found[relation]}, but is expected to be {expected[relation]}"
    if given and given.ofv is not None and abs(change := results["final_ofv"] - given.ofv) > given.tolerance:
        yield f"the final OFV is {results['final_ofv']:.3f}, {change:+.3f} from {given.ofv} +/- {given.tolerance:g}"
