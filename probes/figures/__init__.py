"""Drawing. Nothing here measures: every mark comes from a result."""
