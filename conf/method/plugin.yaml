# Your own function or class, which gets the table and returns a graph. Add arguments with +method.NAME=VALUE.
_target_: ???
name: null  # its label in reports; null is the last part of the target
