"""The Python API, which `cegns` exports."""

from cegns.api.results import Definition, Fact, Judgement, ProverResult, Result, Step
from cegns.api.session import Session, check, prove, solve

__all__ = ["Definition", "Fact", "Judgement", "ProverResult", "Result", "Session", "Step", "check", "prove", "solve"]
