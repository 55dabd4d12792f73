"""Retrain a chat model: DAPT, AtCon and baked-in safety."""
