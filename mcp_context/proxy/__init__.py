"""A proxy on loopback, which passes the array of each request to a model through the engine, and all else as it is."""
