"""Runs TVM in child processes that can be killed. Only `engine.relay` imports it.

`server` imports TVM once and forks workers from itself; `client` asks it for them.
"""
