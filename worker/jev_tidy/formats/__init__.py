"""Stored sessions. Each format has one reader, which gives a `Recording`; `files` chooses the reader."""
