"""The plan of requirements: its YAML, its schema and its errors."""
