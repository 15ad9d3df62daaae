"""The checker for a hull that is given by a list of actions or by an oracle."""
