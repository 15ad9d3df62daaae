"""Readers for tables and graph files, label matching, and a CSV writer."""
