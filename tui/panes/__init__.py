"""The widgets of the live view."""
