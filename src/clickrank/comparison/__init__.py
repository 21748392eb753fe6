"""Other kinds of model, fitted on a sample of the same split, to see what logistic regression leaves undone."""
