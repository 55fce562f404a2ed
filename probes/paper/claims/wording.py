"""The words that a verdict's sentences share."""

# How a sentence names each control.
WORDS = {
    "baseline": "with the given settings",
    "sgd": "under SGD",
    "rmsprop": "under RMSprop",
    "rmsprop-global": "with one gradient scale for all weights",
    "rmsprop-shrinks": "when RMSprop only shrinks SGD's steps",
    "rmsprop-enlarges": "when RMSprop only enlarges SGD's steps",
    "td-lambda": "under TD(λ) with real traces",
    "small-steps": "with steps ten times smaller",
    "clip-0.1": "with updates clipped at 0.1",
    "clip-0.03": "with updates clipped at 0.03",
    "peak-times-0": "without the peak's update",
    "peak-times-0.25": "with the peak's update at a quarter",
    "peak-times-4": "with the peak's update times 4",
    "matched-times-0.25": "with the other door's update at that step at a quarter",
    "late-targets": "when the steps from the peak on bootstrap from true values",
    "later-targets": "when that starts one step later",
    "flat": "with the peak door's value paid evenly",
    "spread": "with the peak spread over the steps up to it",
    "no-end": "without the end reward",
    "separate-networks": "with a network for each door",
    "linear": "with a linear model",
    "tabular": "with a table",
}


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, this leaves names such as SGD alone."""
    return text[:1].upper() + text[1:]
