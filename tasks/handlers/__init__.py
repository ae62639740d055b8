"""Job handlers: one module for each group of `Job.Task` values."""
