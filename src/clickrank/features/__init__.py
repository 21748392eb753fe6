"""From prepared Arrow columns to encoded rows. Training, scoring and ranking share this one encoder."""
