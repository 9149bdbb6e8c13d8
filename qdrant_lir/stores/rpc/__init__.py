"""Share an embedded index between processes: the owner process serves the client processes."""
