"""What users call: the `.smooth` accessor, written once for every container."""
