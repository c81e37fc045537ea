"""Tables, tensors, archives and atomic writes. Nothing here knows of a loss or a command."""
