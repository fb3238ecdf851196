"""The two pipeline steps of Papamarkos' paper: local features and Hilbert sampling."""
