"""Ranks, their layout, and the models of cost and memory that choose it."""
