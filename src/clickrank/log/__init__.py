"""Reads logs with pyarrow, in whichever process needs the rows."""
