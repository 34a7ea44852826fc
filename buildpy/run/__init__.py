"""Works on a configured folder, from what configure wrote there."""
