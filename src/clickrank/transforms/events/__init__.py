"""Features of the events that came before each row: how many, how long ago, and how recent within its request."""
