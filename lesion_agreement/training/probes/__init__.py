"""Probes: small heads on the cached features of a frozen encoder, for every task that predicts."""
