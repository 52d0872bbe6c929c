"""Change holdings after they are stored: labels, deletion, retention, purging and quotas."""
