"""opencode: a plugin archives and cuts each result, and folds old ones before each request."""
