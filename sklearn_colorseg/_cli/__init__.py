"""The ``colorseg`` command."""
