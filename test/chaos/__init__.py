"""Long runs against a real server: `make chaos` and `make soak`. See docs/guarantees.md."""
