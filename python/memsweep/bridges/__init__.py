"""One module for each maker's system. Each runs in an environment of its own."""
