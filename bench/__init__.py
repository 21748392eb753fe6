"""clickrank beside its peers, on the same rows. Run `python -m bench --help`."""
