"""Stand-ins for vendors' servers. None of them is evidence about a live service."""
