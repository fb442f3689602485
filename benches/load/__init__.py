"""The parts of the benchmarks that put servers under load."""
