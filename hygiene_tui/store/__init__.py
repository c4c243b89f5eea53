"""Read and write hygiene's own files: the journal, shelves, the record of sizes, and small JSON files."""
