"""A message on its way in: checked, rendered, then delivered now or stored."""
