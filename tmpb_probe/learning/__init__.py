"""Models, rules, optimizers and the training loop."""
