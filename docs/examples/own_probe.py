import tmpb_probe as tp
from tmpb_probe import probes


@probes.probe(channels=[])
def surprise(run, window=None):
    """How often is a peak better than expected?"""
    steps = probes.Steps(run, window)
    errors = run["td_error"][steps.rows][steps.mask("peak")]
    return {"pleasant": (errors > 0).mean() if len(errors) else None}


print(surprise(tp.record(seeds=5), window="500:1000"))
print(probes.zone(tp.sweep(lam=[0.3, 0.9], seeds=10, probes=[surprise])))
