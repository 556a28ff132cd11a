"""The records of a thread's log, and every decision that is made from them. No I/O."""
