"""What pods say about their models at `/status`, on its way into the resource's status."""
