"""`buildpy explain`, `buildpy graph` and `build -n`: tells the user what is built, and why."""
