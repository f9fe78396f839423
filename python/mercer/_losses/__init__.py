"""What stands behind `mercer.functional`, `mercer.distributions` and `mercer.sml`."""
