"""From a formula or a structure to ions on perovskite sites, with their charges and radii."""
