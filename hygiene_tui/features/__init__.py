"""What the product does, one folder each: its values, its logic and its text."""
