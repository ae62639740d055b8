"""Operations: health checks, metrics, failed jobs, backups and retention."""
