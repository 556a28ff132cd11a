"""What every Runwire process shares: the protocol and the bus."""
