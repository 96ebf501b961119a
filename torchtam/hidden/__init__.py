"""The search for hidden causes: DAGs with further nodes that nobody measured."""
