"""One module for each command of `quantir`. Each imports its logic only when it runs, so that help is quick."""
