"""A resource's status and Events, from what was observed and planned. Pure."""
