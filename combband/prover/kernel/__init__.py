"""The trusted kernel: the only code that can construct a theorem.

Every term denotes a number, a function or a truth value. A mathematically undefined term (1/0,
log 0, a divergent integral, the maximum of an empty range) denotes 0. No claim depends on that
convention, because a claim is accepted only with a proof that each of its terms is defined. A
cited fact has no such proof, so it must be true under the convention.
Function variables range over Borel measurable functions, so every integrand is measurable.
"""
