# Your own function, which gets a seed and returns (table, true graph or None). Add arguments with +data.NAME=VALUE.
_target_: ???
name: null  # its label in reports; null is the last part of the target
