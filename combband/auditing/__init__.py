"""Checks of a live run against the steps of its learner's regret proof."""
