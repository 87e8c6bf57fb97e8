"""Judges: callables that answer one `Request` with a score, a winner or a `Reply`."""

from judgebudget.judges.openai_compatible import OpenAIJudge
from judgebudget.judges.protocol import Reply, Request
from judgebudget.judges.replay import ReplayJudge
from judgebudget.judges.simulated import SimulatedJudge

__all__ = ["OpenAIJudge", "ReplayJudge", "Reply", "Request", "SimulatedJudge"]
