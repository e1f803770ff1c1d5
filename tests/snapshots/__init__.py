"""Exactly what the model receives. After a deliberate change, refresh the snapshots and read the diff:

pytest tests/snapshots --inline-snapshot=fix
ruff format tests/snapshots
"""
