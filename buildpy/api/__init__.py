"""What `buildpy.build`, `buildpy.load` and the backend for pip run on."""
