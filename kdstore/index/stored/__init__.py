"""What a commit holds, as a reader sees it: snapshot -> schema, segment -> idmap, columns..."""
