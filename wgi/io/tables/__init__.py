"""From the rows and columns of any table to bags and their labels."""
