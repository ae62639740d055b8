"""Archives of data that earlier versions stored. Never modify one: `python -m tests.compatibility NAME` adds one."""
