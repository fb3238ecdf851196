"""Colour names as regions of Oklab."""
