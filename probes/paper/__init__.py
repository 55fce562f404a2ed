"""What trains many runs to answer a question of the paper."""
