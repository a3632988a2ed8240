"""Makes a failing case small: one driver, and passes that propose candidates."""
