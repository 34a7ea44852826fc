"""Python packages: wheels, sdists and editable installs, and `buildpy.build` and `buildpy.load`."""
