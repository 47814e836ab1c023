"""TVM's tuning logs, of any format, as plain records. It needs no TVM and unpickles nothing."""
