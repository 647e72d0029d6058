"""Accuracy studies: models are tuned inside each problem's training rows, and scored outside."""
