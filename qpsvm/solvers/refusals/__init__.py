"""Proofs that a problem has no useful answer."""
