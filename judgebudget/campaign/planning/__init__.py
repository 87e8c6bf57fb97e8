"""What a campaign is to achieve, and what a job's planner sees when it chooses calls."""
