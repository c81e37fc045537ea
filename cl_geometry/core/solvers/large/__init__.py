"""The optimum in a given dimension for thousands of labels and more, in float32 tiles."""
