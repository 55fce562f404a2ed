"""Do DQN and PPO prefer the worse door? Prints the tables of real-agents.md."""

import dqn
import numpy as np
import ppo
import torch

from tmpb_probe import probes
from tmpb_probe.probes.core.statistics import t_interval

AGENTS = {"DQN": dqn.train, "PPO": ppo.train}


def the_peak(run):
    """The default rule goes by percentile, which moves with the agent's choices."""
    return run["reward"] == 10


def measure(run):
    shocks = probes.shocks(run, peaks=the_peak).metrics
    share = probes.share(run, peaks=the_peak).metrics
    credit = probes.credit(run, peaks=the_peak).metrics
    watched = run["watched"][:, 0]  # after each optimizer step
    return {
        "peak over steady at the end": credit["gap_end"],
        "% of training in which it is above 0": 100 * np.mean(watched > 0),
        "peak_over_matched": shocks["peak_over_matched"],
        "peak_row_fraction, %": 100 * share["peak_row_fraction"],
        "peak_share, %": 100 * share["peak_share"],
        "peak_credit": credit["peak_credit"],
        "end_credit": credit["end_credit"],
        "quiet_credit": credit["quiet_credit"],
        "steady_credit": credit["steady_credit"],
        "residual_fraction": credit["residual_fraction"],
    }


def summarize(seeds):
    """One column of the table, from each seed's measurements."""
    gaps = [seed["peak over steady at the end"] for seed in seeds]
    worse = sum(gap > 0 for gap in gaps)
    column = {"seeds that end preferring the peak door": f"{worse} of {len(seeds)}"}
    for name in seeds[0]:
        samples = np.array([seed[name] for seed in seeds], float)
        low, high = t_interval(samples)
        column[name] = f"{samples.mean():.2f} [{low:.2f}, {high:.2f}]"
    largest = max(abs(seed["residual_fraction"]) for seed in seeds)
    column["residual_fraction"] = f"at most {largest:.0e}"
    return column


def study(seeds=10, steps=10_000):
    torch.set_num_threads(1)
    columns = {
        f"{agent}, {opt}": summarize(
            [measure(train(steps, opt, seed)) for seed in range(seeds)]
        )
        for agent, train in AGENTS.items()
        for opt in ("sgd", "adam")
    }
    print("| |", " | ".join(columns), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in columns["DQN, sgd"]:
        cells = [column[name] for column in columns.values()]
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    study()
