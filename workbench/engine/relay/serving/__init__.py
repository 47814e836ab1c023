"""This machine's end of TVM's RPC: a server for each device, and a tracker.

The command line imports `endpoints`, `offers` and `processes`. The rest runs in its children.
"""
