"""The learners: immutable configurations, from which `Learner.start` creates an agent."""
