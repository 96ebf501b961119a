# Your own table, in any format that `torchtam learn` reads.
defaults:
  - /File@_here_
  - _self_

name: file
path: ???
truth: null        # a table of the true edges, with the columns source and target
categorical: null  # names of columns whose kind should not be inferred
continuous: null
ordinal: null      # names, or each name's levels from lowest to highest: {size: [S, M, L], rating: null}
ignore: null       # names of columns to leave out
intervened: null   # the column that names what each row's experiment set
weights: null      # the column of sampling weights
clusters: null     # the column or columns that group correlated rows, or false for independent rows
sep: null          # these six say how to read an ambiguous file: one character, tab or space
header: null       # the row of names, counted from 1, or false
decimal: null      # "." or ","
sheet: null        # a workbook's sheet, by its name or counted from 1
missing: null      # further words or numbers for a missing cell: [-9, refused]
encoding: null     # a text codec, such as cp1252 or cp932
