"""The robot's side of the station protocol. It needs none of the station's packages."""
