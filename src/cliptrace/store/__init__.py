"""The index folder. The only code that knows its bytes."""
