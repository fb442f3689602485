"""The parts of the fault test: see docs/faults.md."""
