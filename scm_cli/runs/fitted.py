"""One model of a search, with all attempts at it."""

from dataclasses import dataclass, field

from scm_cli.covariates.candidate import Estimates
from scm_cli.relations import Outcome, Relations
from scm_cli.runs import attempts as rules
from scm_cli.runs.attempts import Attempt


@dataclass(frozen=True)
class Origin:
    """The fit that a round of attempts starts from."""

    relations: Relations
    attempt: Attempt | None
    estimates: Estimates | None
    first: int = 0
    """How many attempts were made before this round."""


@dataclass(eq=False)
class Fitted:
    relations: Relations
    key: str
    name: str
    noise: float
    origins: list[Origin] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def ceiling(self) -> float | None:
        """The lowest OFV of the origins that are special cases of this model, which can then do no worse."""
        ofvs = [each.attempt.ofv for each in self.origins if each.attempt and self.extends(each.relations)]
        return min((ofv for ofv in ofvs if ofv is not None), default=None)

    @property
    def best(self) -> Attempt:
        return rules.best(self.attempts, self.noise)

    @property
    def outcome(self) -> Outcome:
        return rules.judge(self.attempts, self.ceiling, self.noise)

    def extends(self, other: Relations) -> bool:
        """With a fixed coefficient, a relation cannot be switched off."""
        return other < self.relations and all(each.df for each in self.relations - other)

    def is_worth_starting_from(self, other: "Fitted") -> bool:
        """Whether a new round could change a decision: this fit may be stuck, and the other shows where to go."""
        if any(origin.relations == other.relations for origin in self.origins):
            return False
        if self.relations < other.relations:
            # Were it stuck, a relation would have gone in, and would now stay in, on a gain that is not its own.
            return not any(self.relations < origin.relations for origin in self.origins)
        return self.extends(other.relations) and not rules.judge(self.attempts, other.best.ofv, self.noise).sound

    @property
    def next_move(self) -> str | None:
        made = len(self.attempts) - self.origins[-1].first
        if made == 0:
            return "first"
        return rules.next_move(self.attempts, self.ceiling, self.noise) if made < rules.MAX_ATTEMPTS else None
