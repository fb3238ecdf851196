"""Input parsing: layouts, data ranges, masks and chunked images."""
