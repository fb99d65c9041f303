"""About how many models a search will fit."""

from collections import Counter
from collections.abc import Sequence

from scm_cli.relations import Relation


def expected_fits(scope: Sequence[Relation], method: str, p_forward: float, share: float) -> int:
    """If this share of each tier's relations has an effect, and others go in by chance."""
    tiers, total = Counter(relation.tier for relation in scope), 1.0
    total += bool(tiers.pop("mechanistic", 0))
    for size in tiers.values():
        true, by_chance = min(share * size, 20), p_forward * size
        added = min(true + by_chance, size)
        total += {
            "scm": (added + 1) * (size - added / 2) + added * (1 + by_chance),
            # Relations that correlate with a true one stay in the scope beside it.
            "scm+": size + added**2 + (size - added) * min(added, 1) * (1 + added / 4) + added * (1 + by_chance),
            "cossac": min(0.4 * size + added, size) + added / 2,
            "guided": 2.5 * added + 0.05 * size,
        }[method]
    return round(total)
