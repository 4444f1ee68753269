"""The C front end: source text to a control-flow graph."""
