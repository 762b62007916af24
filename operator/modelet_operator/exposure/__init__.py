"""`spec.expose`: the Ingresses or routes that lead to a service from outside the cluster."""
