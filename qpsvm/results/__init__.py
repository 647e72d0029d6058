"""What users get back: an answer, the model that predicts with it, and a certified solution."""
