"""Each platform's other side, for the conformance suite. `python3 -m stages.NAME` runs one."""
