"""The regret bounds of Exp3. No imports here: `combband.proofs` fixes the import order."""
