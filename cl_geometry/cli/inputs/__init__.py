"""What a user's files say of the samples: their labels, weights, embeddings and ids."""
