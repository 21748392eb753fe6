"""The logs that suites run on."""
