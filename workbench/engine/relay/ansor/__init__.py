"""TVM's auto-scheduler: its tasks, their spaces, and its search on the workbench's measurer."""
