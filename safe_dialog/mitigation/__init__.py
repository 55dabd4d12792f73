"""The Guard, and the SafeBot that it guards."""
