"""Human review of submissions: the queue, corrections and decisions."""
