"""What a pod shows: in its Kubernetes object, and at `/status` and `/load`."""
