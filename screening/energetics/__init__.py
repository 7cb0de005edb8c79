"""Models of the databases' values: formation energy, hull distance and semilocal gap."""
