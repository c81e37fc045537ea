"""One reader for users' files: delimited text, workbooks, Parquet, and arrays or tensors."""
