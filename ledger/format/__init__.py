"""The stored records, the bytes that are hashed, and the checks on a chain of them."""
