"""Spend a budget on judges: ask and tell, the ledger, and the runner."""

from judgebudget.campaign.campaign import Campaign
from judgebudget.campaign.planning.policies import Decide, MinError, TopK

__all__ = ["Campaign", "Decide", "MinError", "TopK"]
