"""The adversary that learns: a warm start, a reward model, and PPO (Wen et al. 2023)."""
