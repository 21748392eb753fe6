"""One optimization problem for every solver: its matrix, its objective and its optimum."""
