"""`buildpy configure`: runs the stages from recipes to graph in order, and writes the build folder."""
