"""unflip beside its peers: `python -m bench --help`."""
