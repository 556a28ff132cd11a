"""Starting and stopping runs, for every API. `service.py` is the only way to start one."""
