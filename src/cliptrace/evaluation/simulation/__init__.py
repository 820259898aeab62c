"""Transformed queries with exact truth, made from a user's own collection."""

from cliptrace.evaluation.simulation.planning import Simulation, simulate
from cliptrace.evaluation.simulation.transforms import TRANSFORMS

__all__ = ["TRANSFORMS", "Simulation", "simulate"]
