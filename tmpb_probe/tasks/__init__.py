"""Tasks yield episodes without knowing the learner, and true values if they can."""
