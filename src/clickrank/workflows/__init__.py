"""The order of steps in each command."""
