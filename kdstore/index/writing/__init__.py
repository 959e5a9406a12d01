"""New commits: building, transaction -> pending, revision -> merging, staging -> columns."""
