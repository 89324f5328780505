"""The method that files items, such as products, under existing categories."""
