"""Spend a budget on judges: ask and tell, the ledger, and the runner."""

from judgebudget.campaign.campaign import Campaign
from judgebudget.campaign.policies import MinError, TopK

__all__ = ["Campaign", "MinError", "TopK"]
