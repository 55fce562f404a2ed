"""The claims of the paper, their controls, and the verdict on each."""
