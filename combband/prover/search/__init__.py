"""Proof search for scalar formulas. It is untrusted: the kernel checks every inference."""

from combband.prover.search.api import Effort, find_proof, generate_proof_attempts

__all__ = ["Effort", "find_proof", "generate_proof_attempts"]
