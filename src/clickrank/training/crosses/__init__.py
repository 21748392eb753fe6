"""The search for crosses and bins. `auto_crosses` fits its best candidates, and the findings only suggest them."""
