"""`buildpy test` and `buildpy bench`: lists the runs, starts them, and judges and reports the results."""
