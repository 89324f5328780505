"""The HTTP interface to `taxograft.review`: `routes`, JSON `views` and the page in `static/`."""
