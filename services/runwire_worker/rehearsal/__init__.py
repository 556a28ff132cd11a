"""`runwire rehearse`: which stored threads new code would break. It writes and runs nothing."""
