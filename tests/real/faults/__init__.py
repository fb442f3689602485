"""The parts of the fault test: see docs/architecture.md."""
