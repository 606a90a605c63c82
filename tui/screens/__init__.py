"""The main screen, and the pages and dialogs that are one key away from it."""
