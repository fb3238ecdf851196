"""Papamarkos' quantizer: a one-dimensional Kohonen map on colours and local features."""
