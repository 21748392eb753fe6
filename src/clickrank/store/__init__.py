"""What is kept: runs, the pointer to the current one, and the folders that commands write."""
