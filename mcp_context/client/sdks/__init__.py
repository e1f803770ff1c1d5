"""The ways in which people call their SDKs. None is imported unless the host has passed one of its objects."""
