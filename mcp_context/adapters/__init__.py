"""One module for each agent framework, each behind the extra of the same name."""
