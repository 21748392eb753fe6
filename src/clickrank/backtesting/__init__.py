"""Replays past nights of training, and measures the models that would have been served."""
