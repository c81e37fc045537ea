"""The best linear map from given features, with a cross-validated estimate of what it gains."""
