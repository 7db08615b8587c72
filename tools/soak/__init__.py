"""Mixed traffic and abuse against one server. docs/internals/evidence.md has the method."""
