"""Alert rules that are evaluated on readings, and their e-mail and webhook deliveries."""
