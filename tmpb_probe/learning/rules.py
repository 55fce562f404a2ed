"""The learning rules.

Each learns from one episode, and says whether its values stayed within the bound.
"""

from typing import NamedTuple

from tmpb_probe.learning.course import Episode
from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.lanes import span
from tmpb_probe.learning.kernel.vectors import clear, set_scaled
from tmpb_probe.learning.learner import Learner
from tmpb_probe.settings import Settings


@inlined_methods
class Paper(NamedTuple):
    """The paper's loss Σₜ λᵗ δₜ², one optimizer step an episode: gₜ = 2λᵗ δₜ ∇V(sₜ).

    With the target attached, gₜ = 2λᵗ δₜ (∇V(sₜ) − γ∇V(sₜ₊₁)).
    """

    gamma: float
    lam: float
    attached: bool

    def learn(self, learner: Learner, episode: Episode, bound: float) -> bool:
        if not learner.estimate_all(episode, bound):
            return False
        emphasis = 1.0  # λᵗ, with 0⁰ = 1
        for t in range(episode.steps):
            td_error = learner.td_error_at(episode, t, self.gamma)
            learner.work.coefficients[t] = 2 * emphasis * td_error
            emphasis *= self.lam
        learner.step_on_sum(episode, -self.gamma if self.attached else 0.0)
        return True


@inlined_methods
class LambdaReturn(NamedTuple):
    """The offline λ-return, one optimizer step an episode: gₜ = (Gₜ − V(sₜ)) ∇V(sₜ).

    Gₜ = rₜ + γ((1 − λ)V(sₜ₊₁) + λGₜ₊₁), and past the last step G is V there.
    """

    gamma: float
    lam: float

    def learn(self, learner: Learner, episode: Episode, bound: float) -> bool:
        if not learner.estimate_all(episode, bound):
            return False
        lambda_return = learner.next_value(episode, episode.steps - 1)
        for t in range(episode.steps - 1, -1, -1):
            next_value = learner.next_value(episode, t)
            later = (1 - self.lam) * next_value + self.lam * lambda_return
            lambda_return = episode.reward[t] + self.gamma * later
            learner.work.coefficients[t] = lambda_return - learner.work.values[t]
        learner.step_on_sum(episode, 0.0)
        return True


@inlined_methods
class TdLambda(NamedTuple):
    """Online TD(λ), one optimizer step a transition.

    zₜ = γλzₜ₋₁ + ∇V(sₜ) and gₜ = δₜzₜ.
    """

    gamma: float
    lam: float

    def learn(self, learner: Learner, episode: Episode, bound: float) -> bool:
        trace = span(learner.work.direction, 0, learner.work.length.value)
        clear(trace)
        for t in range(episode.steps):
            if not learner.estimate_pair(episode, t, bound):
                return False
            td_error = learner.td_error_at(episode, t, self.gamma)
            set_scaled(trace, self.gamma * self.lam, trace)
            state = span(episode.visited, t, 1)
            learner.model.add_gradient(trace, 1.0, learner.work.weights, state, 0)
            learner.step_along(episode, t, td_error, trace)
        return True


Rule = Paper | LambdaReturn | TdLambda


def rule_for(settings: Settings) -> Rule:
    """The rule that the settings name."""
    match settings.rule:
        case "paper":
            return Paper(settings.gamma, settings.lam, settings.target == "attached")
        case "td-lambda":
            return TdLambda(settings.gamma, settings.lam)
        case _:
            return LambdaReturn(settings.gamma, settings.lam)
