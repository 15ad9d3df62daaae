"""The regret bounds of OSMD. No imports here: `combband.proofs` fixes the import order."""
