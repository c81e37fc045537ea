"""The result of ``realize``, and the file that stores it."""
