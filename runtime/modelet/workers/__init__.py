"""Runs backends and users' Python in supervised processes, so that a crash or a hang ends no more.

In the server, `pool` places each `Remote` object with a `Supervisor`, which keeps a `WorkerProcess`
running and builds its objects again in each new one. `host` is the worker's side of a `Channel`.
"""
