"""The search for counterexamples to a statement, over fixtures and random cases."""
