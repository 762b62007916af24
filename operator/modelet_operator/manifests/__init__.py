"""A service's children, as pure functions of the resource."""
