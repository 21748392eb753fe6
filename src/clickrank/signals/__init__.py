"""What clicks alone say about which item a user will click next: popularity, co-clicks and a low-rank affinity."""
