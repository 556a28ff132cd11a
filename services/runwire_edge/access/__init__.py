"""Who a caller is, what it may do, and how much it may use. `authorizer.py` decides on access."""
