"""Citizens' flood reports: submission, status page and deletion."""
