"""Stored experiments: configuration, execution, reports and plots."""
