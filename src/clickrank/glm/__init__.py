"""The linear model's arithmetic: encoded rows, losses, and their sums. It knows no solver and no file."""
