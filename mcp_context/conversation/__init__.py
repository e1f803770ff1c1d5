"""One conversation in memory: its branch, the decisions taken, and the request that follows from them."""
