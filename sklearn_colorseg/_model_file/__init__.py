"""The model file, which the manual's page on the classifier defines."""
