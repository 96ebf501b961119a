"""The one path from a user's data to an encoded table, which every entry point shares."""

from torchtam.preprocessing.encoder import TableEncoder, encode_table
from torchtam.preprocessing.schema import PreprocessingWarning, Schema

__all__ = ["PreprocessingWarning", "Schema", "TableEncoder", "encode_table"]
