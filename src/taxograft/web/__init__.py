"""The HTTP layer: the placement `service` with its `reconciliation` API, and the `review` page.

Both applications build on `application` and `guards`, and run in `server`. Importing any of these
modules loads FastAPI, so the CLI imports them lazily.
"""
