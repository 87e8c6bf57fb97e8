"""What a posterior says: estimates, the top k, leaderboards, comparisons and the gate."""
