"""Masks in every role: training labels, truth, regions and zones."""
