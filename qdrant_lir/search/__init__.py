"""A query to ranked hits: filters, plans, fusion and explanation."""
