"""Holds the requests of services that have no pod, and forwards them once there is one.

`modelet.spec.activation` is the contract with the operator.
"""
