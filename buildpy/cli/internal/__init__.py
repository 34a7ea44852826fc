"""Hidden commands, whose names start with _. build.ninja, ctest and scripts run them; users do not."""
