"""A thread's log, the work queues that read it, and copying and purging a thread's data."""
