"""A decoder's export, and what each of its graphs is fed as it generates."""
