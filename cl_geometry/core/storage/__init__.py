"""Files that the library writes and reads back. docs/file-format.md describes them."""
