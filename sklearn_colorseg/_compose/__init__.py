"""Estimators that wrap another estimator."""
