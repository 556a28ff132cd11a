"""Opening, finding, creating and changing threads. `service.py` is the only way to one."""
