"""Spend a budget on judges: ask and tell, the ledger, and the runner."""

from judgebudget.campaign.campaign import Campaign
from judgebudget.campaign.min_error import MinError
from judgebudget.campaign.top_k import TopK

__all__ = ["Campaign", "MinError", "TopK"]
