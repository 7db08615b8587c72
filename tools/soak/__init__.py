"""Mixed traffic and abuse against one server. docs/guarantees.md has the method."""
