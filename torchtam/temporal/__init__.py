"""Local independence: tests on series and event logs, and the search for a graph, on plain matrices."""
