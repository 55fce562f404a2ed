"""What the probes share: classes of steps, pooling, statistics and results."""
