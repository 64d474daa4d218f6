"""What a session knows of the text of files, from its reads, writes and edits."""
