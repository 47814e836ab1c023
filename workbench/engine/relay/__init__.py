"""The default engine: TVM 0.19, with Relay and AutoTVM."""
