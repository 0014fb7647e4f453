"""What the end-to-end tests share: a private abx, an HTTP client, the scripted provider and process helpers."""
