"""The build folder: its layout, its lock, and each file that buildpy stores there."""
