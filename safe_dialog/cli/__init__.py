"""The `safe-dialog` command: one small module a subcommand."""
