"""Each probe's main numbers by a direct script that loads whole arrays.

It knows Two-Door with one hidden layer.
"""

import sys

import h5py
import numpy as np


def classes(file):
    reward, t, episode = np.abs(file["reward"][:]), file["t"][:], file["episode"][:]
    peak = (reward >= np.abs(file["state_reward"][:]).max()) & (
        reward > np.median(reward)
    )
    steady = (np.bincount(episode, peak) == 0)[episode]
    end = ~steady & ~peak & (file["terminated"][:] > 0)
    matched = steady & np.isin(t, np.unique(t[peak]))
    return {
        "peak": peak,
        "end": end,
        "quiet": ~(peak | end | steady),
        "steady": steady,
        "matched": matched,
    }, episode


def layers(weights):
    return (
        weights[:, :192].reshape(-1, 16, 12),
        weights[:, 192:208],
        weights[:, 208:224],
        weights[:, 224],
    )


def forward(weights, x):
    matrix, bias, head, offset = layers(weights)
    hidden = np.maximum(x @ matrix.mT + bias[:, None], 0)
    return hidden, (hidden @ head[..., None])[..., 0] + offset[:, None]


def gradients(weights, x):
    """Snapshot × state × weight."""
    hidden = forward(weights, x)[0]
    slope = (hidden > 0) * layers(weights)[2][:, None]
    by_input = (slope[..., None] * x[:, None]).reshape(*slope.shape[:2], -1)
    return np.concatenate([by_input, slope, hidden, np.ones((*slope.shape[:2], 1))], -1)


def shocks(file):
    (masks, episode), size = classes(file), file["update_norm"][:]
    error, trace = np.abs(file["td_error"][:]), file["trace_norm"][:]
    found = {"events": np.argpartition(-size, 10)[:10]}
    for name, mask in masks.items():
        own, errors, traces = size[mask], error[mask], trace[mask]
        found[name] = (
            own.max(),
            errors.mean(),
            traces.mean(),
            (errors * traces).mean(),
            np.histogram(np.log10(own + 1e-12), 64),
        )
        found[f"{name}_mean"] = own.mean()
        found[f"{name}_course"] = np.bincount(episode[mask] // 20, own) / np.bincount(
            episode[mask] // 20
        ).clip(1)
    sums, steady = np.bincount(episode, size), np.bincount(episode, masks["steady"]) > 0
    latest = np.maximum.accumulate(np.where(steady, np.arange(len(sums)), -1))[
        episode[masks["peak"]]
    ]
    found["exceeds_steady_episode"] = (size[masks["peak"]] > sums[latest])[
        latest >= 0
    ].mean()
    return found


def share(file):
    (masks, episode), size, update = (
        classes(file),
        file["update_norm"][:],
        file["update"][:],
    )
    found = {}
    for name, mask in masks.items():
        own = update[mask]
        found[f"{name}_share"] = size[mask].sum() / size.sum()
        found[name] = (
            np.bincount(episode[mask] // 20, size[mask]),
            own.sum(0, float),
            np.abs(own).sum(0, float),
        )
    return found


def overlap(file):
    masks, state, x, weights = (
        classes(file)[0],
        file["state"][:],
        file["observations"][:],
        file["weights"][:],
    )
    weights = weights[np.linspace(0, len(weights) - 1, 21).astype(int)]
    active, slopes = forward(weights, x)[0] > 0, gradients(weights, x)
    steady, peak = (
        active[:, np.unique(state[mask])].any(1)
        for mask in (masks["steady"], ~masks["steady"])
    )
    a, b = (
        slopes[:, np.unique(state[masks[name]])].mean(1) for name in ("peak", "matched")
    )
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    moved, unit = (
        np.abs(file["update"][:][masks["peak"]]).sum(0, float),
        file["weight_unit"][:],
    )
    on_shared = moved[(unit >= 0) & (peak & steady)[-1, unit]].sum() / moved.sum()
    jaccard = (peak & steady).sum(1) / (peak | steady).sum(1)
    return {
        "jaccard": jaccard[-1],
        "gradient_cosine": cosines[-1],
        "peak_update_on_shared": on_shared,
        "matrix": slopes[-1] @ slopes[-1].T,
    }


def values(file):
    estimates = forward(file["weights"][:], file["observations"][:])[1]
    errors = np.sqrt(((estimates - file["true_value"][:]) ** 2).mean(1))
    later = np.append(estimates[-1, 1:] * (file["state_t"][1:] > 0), 0)
    left = file["state_reward"][:] + 0.95 * later - estimates[-1]
    return {"rms_error": errors[-1], "mean_rms_error": errors[1:].mean(), "left": left}


def credit(file):
    (masks, episode), weights, x = (
        classes(file),
        file["weights"][:],
        file["observations"][:][[10, 0]],
    )
    mean = (
        sum(
            np.subtract(
                *gradients(weights[:-1] + k * np.diff(weights, axis=0), x).swapaxes(
                    0, 1
                )
            )
            for k in np.arange(1, 8, 2) / 8
        )
        / 4
    )
    terms = file["update"][:] * mean[episode]
    by_step = terms.sum(1)
    found = {
        f"{name}_credit": by_step[mask].sum()
        for name, mask in masks.items()
        if name == "peak"
    }
    return found | {
        "rolled up": (
            terms.sum(0),
            np.bincount(file["state"][:], by_step),
            np.bincount(episode, by_step),
        )
    }


def units(file):
    import torch
    from captum.attr import LayerConductance

    masks, state, x = (
        classes(file)[0],
        file["state"][:],
        torch.tensor(file["observations"][:]),
    )
    net = torch.nn.Sequential(
        torch.nn.Linear(12, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1)
    ).double()
    torch.nn.utils.vector_to_parameters(
        torch.tensor(file["weights"][-1]), net.parameters()
    )
    conductance = LayerConductance(net, net[1]).attribute(
        x[10:11], x[:1], method="riemann_trapezoid", n_steps=512
    )[0]
    hidden = net[:2](x)
    shared = (hidden[np.unique(state[masks["steady"]])] > 0).any(0) & (
        hidden[np.unique(state[~masks["steady"]])] > 0
    ).any(0)
    without = [
        net[2](hidden[[10, 0]] * ~silenced).diff(dim=0)
        for silenced in (shared, *torch.eye(16, dtype=bool))
    ]
    return {"shared_conductance": conductance[shared].sum().item(), "without": without}


def measure(name, paths):
    found = []
    for path in paths:
        with h5py.File(path) as file:
            found.append(globals()[name](file))
    return found


if __name__ == "__main__":
    print(measure(sys.argv[1], sys.argv[2:]))
