"""The kd-tree as plain arrays: its layout, its build and its search. It knows nothing of files."""
