"""The apt repositories that the lab serves to its nodes, and what it takes from Debian's own."""
