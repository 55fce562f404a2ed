"""The learning rules. Each learns from one episode, and says whether its values stayed within bounds."""

from typing import NamedTuple

from tmpb_probe.learning.kernel.jit import inlined_methods
from tmpb_probe.learning.kernel.vectors import clear, set_scaled
from tmpb_probe.learning.learner import Episode, Learner
from tmpb_probe.settings import Settings


@inlined_methods
class Paper(NamedTuple):
    """The paper's loss Σₜ λᵗ δₜ², one optimizer step an episode: gₜ = 2λᵗ δₜ ∇V(sₜ).

    With the target attached, gₜ = 2λᵗ δₜ (∇V(sₜ) − γ∇V(sₜ₊₁)).
    """

    gamma: float
    lam: float
    attached: bool

    def learn(self, learner: Learner, episode: Episode) -> bool:
        if not learner.evaluate_all(episode):
            return False
        emphasis = 1.0  # λᵗ, with 0⁰ = 1
        for t in range(episode.steps):
            learner.work.coefficients[t] = (
                2 * emphasis * learner.td_error_at(episode, t, self.gamma)
            )
            emphasis *= self.lam
        learner.step_on_sum(episode, -self.gamma if self.attached else 0.0)
        return True


@inlined_methods
class LambdaReturn(NamedTuple):
    """The offline λ-return, one optimizer step an episode: gₜ = (Gₜ^λ − V(sₜ)) ∇V(sₜ).

    Gₜ^λ = rₜ + γ((1 − λ)V(sₜ₊₁) + λGₜ₊₁^λ), and past the last step G is V there (0 if terminal).
    """

    gamma: float
    lam: float

    def learn(self, learner: Learner, episode: Episode) -> bool:
        if not learner.evaluate_all(episode):
            return False
        values = learner.work.values
        lambda_return = values[episode.steps]
        for t in range(episode.steps - 1, -1, -1):
            lambda_return = episode.reward[t] + self.gamma * (
                (1 - self.lam) * values[t + 1] + self.lam * lambda_return
            )
            learner.work.coefficients[t] = lambda_return - values[t]
        learner.step_on_sum(episode, 0.0)
        return True


@inlined_methods
class TdLambda(NamedTuple):
    """Online TD(λ), one optimizer step a transition: zₜ = γλzₜ₋₁ + ∇V(sₜ) and gₜ = δₜzₜ."""

    gamma: float
    lam: float

    def learn(self, learner: Learner, episode: Episode) -> bool:
        trace = learner.work.direction
        clear(trace)
        for t in range(episode.steps):
            if not learner.evaluate_pair(episode, t):
                return False
            td_error = learner.td_error_at(episode, t, self.gamma)
            set_scaled(trace, self.gamma * self.lam, trace)
            learner.model.add_gradient(
                trace, 1.0, learner.work.weights, episode.state[t], 0
            )
            learner.step_along(episode, t, td_error, trace)
        return True


Rule = Paper | LambdaReturn | TdLambda


def rule_for(settings: Settings) -> Rule:
    if settings.rule == "paper":
        return Paper(settings.gamma, settings.lam, settings.target == "attached")
    return (TdLambda if settings.rule == "td-lambda" else LambdaReturn)(
        settings.gamma, settings.lam
    )
