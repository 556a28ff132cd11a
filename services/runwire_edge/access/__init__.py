"""Who a caller is, which threads it may see, and how much it may use."""
