"""The networks and their losses, in plain torch: one file per box of the papers' figures."""
