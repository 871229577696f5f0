"""One module per corpus layout. They are tried in the order of their names, and each defines:

NAME, LOOKS_FOR   words for the user
find(path)        the corpus's main table if `path` is in this layout, else None
read(table)       its rows with a manifest's columns, media relative to the table's folder
"""
