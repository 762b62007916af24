"""Which GPUs the cluster has. The affinity that asks for one is in `manifests`."""
