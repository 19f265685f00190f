"""Drives the live decision path through history, beside the rules of VPA and KRR."""
