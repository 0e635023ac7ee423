"""Growing one tree from bins and derivatives."""
