"""Apply a fitted model to an image, and build every kind of output on that."""
