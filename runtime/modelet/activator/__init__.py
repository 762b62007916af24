"""Holds the requests of services that have no pod, and forwards them once there is one.

`modelet.spec.activator_api` is the contract with the operator.
"""
