"""The regret bounds of FTPL. No imports here: `combband.proofs` fixes the import order."""
