"""The screens and dialogs that are one key away from the live view."""
