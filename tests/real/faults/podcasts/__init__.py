"""A podcast host under load, for the fault test and for benches/podcasts.py."""
