"""What a server tells of its requests: metrics, load, the access log and traces."""
