"""The experiments of the two source texts, and tests of their claims."""
