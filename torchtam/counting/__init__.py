"""Joint counts for a batch of queries; one module per back end."""
