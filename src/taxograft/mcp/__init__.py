"""A Model Context Protocol server, through which an agent can handle term requests.

`server` registers the tools of `browsing`, `placing` and `changes`. They read the current version
of the file from `snapshots`, and return pages that `results` builds. `models` keeps the placer up
to date, and `terms` remembers the placed terms, so that changes can refer to them by id.
"""
