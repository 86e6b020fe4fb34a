"""The subcommands of rocm-wheels."""
