"""`buildpy build`: runs ninja within a number of jobs and an amount of memory."""
